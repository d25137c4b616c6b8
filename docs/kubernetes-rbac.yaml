# All that berth needs of a cluster, in one namespace:
#   kubectl create namespace agents
#   kubectl label namespace agents pod-security.kubernetes.io/enforce=restricted
#   kubectl apply -n agents -f kubernetes-rbac.yaml
# Whoever has this role can enter and remove every pod there, and mount its Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [pods/attach, pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [events]
    verbs: [watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, deletecollection]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, deletecollection]
---
# For a berth that runs in the cluster. For a person, add a User or a Group to the subjects.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
