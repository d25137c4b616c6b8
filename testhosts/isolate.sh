# Sourced by the scripts beside it. Needs root, and cgroup v1 or the hybrid layout.
# Runs a script as PID 1 of private PID, mount, network, IPC, UTS and cgroup
# namespaces, so daemons cannot change the machine and one kill ends them all.

die() { echo "$*" >&2; exit 1; }

# wait_for SECONDS COMMAND... tries every PAUSE seconds.
wait_for() {
  local end=$((SECONDS + $1)); shift
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $end ] || return 1
    sleep "${PAUSE:-0.1}"
  done
}

# box_pid prints the box's PID 1, only if that PID is still the same process.
box_pid() {
  local pid start
  [ -f "$DIR/box.pid" ] && read -r pid start <"$DIR/box.pid" || return 1
  [ "$(cut -d' ' -f22 "/proc/$pid/stat" 2>/dev/null)" = "$start" ] && echo "$pid"
}
box_gone() { ! box_pid; }

# box_start runs "$SELF inside $DIR" in the namespaces.
box_start() {
  box_gone >/dev/null || die "already up: $DIR"
  local name="testhost-$$" type mnt opts ctl path cg
  : >"$DIR/cgroups"
  # A child of our current cgroup in each hierarchy, so outer limits still apply.
  while read -r _ mnt type opts _; do
    case $type in
      cgroup2) ctl= ;;
      cgroup) ctl=$(tr , '\n' <<<"$opts" | grep -vxE 'rw|(no|rel)atime|nosuid|nodev|noexec|xattr|clone_children|release_agent=.*' | paste -sd,) ;;
      *) continue ;;
    esac
    [ "$mnt" != /sys/fs/cgroup ] || die "a test host cannot run with cgroup v2 alone"
    path=$(awk -F: -v c="$ctl" '$2 == c {print $3}' /proc/self/cgroup)
    cg=$mnt${path%/}/$name
    mkdir "$cg"
    echo "$cg $mnt $type $ctl" >>"$DIR/cgroups"
    if [ "$ctl" = cpuset ]; then
      cat "$cg/../cpuset.cpus" >"$cg/cpuset.cpus"
      cat "$cg/../cpuset.mems" >"$cg/cpuset.mems"
    fi
  done </proc/self/mounts
  rm -f "$DIR/box.pid"
  (
    while read -r cg _; do echo $BASHPID >"$cg/cgroup.procs"; done <"$DIR/cgroups"
    exec setsid unshare --pid --fork --mount --net --ipc --uts --cgroup bash "$SELF" inside "$DIR"
  ) </dev/null >"$DIR/box.log" 2>&1 &
  wait_for 10 box_pid || die "box did not start: $DIR/box.log"
}

# box_init is the first thing "inside" does.
box_init() {
  [ $$ = 1 ] || die "'inside' is internal"
  local stat mnt type ctl d
  read -ra stat </proc/self/stat # still the outer /proc: gives our outer PID
  mount -t proc proc /proc
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
  while read -r _ mnt type ctl; do
    mkdir -p "$mnt"
    mount -t "$type" ${ctl:+-o "$ctl"} cgroup "$mnt"
  done <"$DIR/cgroups"
  # These sysctls are machine-wide; /proc/sys/net belongs to our namespace.
  for d in kernel vm fs; do mount --bind -o ro /proc/sys/$d /proc/sys/$d; done
  # Daemons write to fixed paths whatever their flags say.
  mount -t tmpfs -o mode=755 tmpfs /run
  for d in /var/lib /var/log /opt; do
    case $DIR/ in $d/*) die "DIR must not be under $d" ;; esac
    mkdir -p "$DIR/private$d"
    mount --bind "$DIR/private$d" $d
  done
  mkdir -p "$DIR/private/etc" "$DIR/private/etc.work"
  mount -t overlay -o "lowerdir=/etc,upperdir=$DIR/private/etc,workdir=$DIR/private/etc.work" overlay /etc
  mount --make-rshared / # new peer groups: nothing propagates to the machine
  ip link set lo up
  echo "${stat[0]} ${stat[21]}" >"$DIR/box.pid"
}

# box_egress, if EGRESS=1, lets the box reach what the machine can, but for its loopback.
# The box must hold DIR/alive open: slirp4netns exits when that pipe closes.
box_egress() {
  [ "${EGRESS:-}" = 1 ] || return 0
  setsid slirp4netns --configure --mtu=65520 --disable-host-loopback --exit-fd=3 \
    "$(box_pid)" tap0 3<"$DIR/alive" </dev/null >"$DIR/slirp.log" 2>&1 &
}

# box_enter COMMAND... runs a command in the box's network and mount view.
box_enter() { nsenter -t "$(box_pid)" --net --mount --pid --wd="$PWD" -- "$@"; }

box_stop() {
  local pid cg
  if pid=$(box_pid); then
    kill -KILL "$pid" # the kernel kills the rest of the PID namespace
    wait_for 30 box_gone || die "box $pid did not exit"
  fi
  [ -f "$DIR/cgroups" ] || return 0
  while read -r cg _; do
    [ ! -d "$cg" ] || wait_for 10 find "$cg" -depth -type d -delete || die "cannot remove $cg"
  done <"$DIR/cgroups"
  rm -f "$DIR/box.pid" "$DIR/cgroups"
}
