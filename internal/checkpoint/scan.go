package checkpoint

import (
	"crypto/sha256"
	"errors"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/livetree"
)

// scan is the tree as it is now. All its content is in the store.
type scan struct {
	livetree.Top
	// tree is the hash of the top's manifest.
	tree       string
	unreadable []string

	store *store
	// wanted are the files to read, and targets what they will fill in.
	wanted  []string
	targets []*entry
	// prefixes is the size of each compared directory's path, times its entries.
	prefixes int64
}

// maxPrefixes bounds what paths take beyond the listing, which has each name only once.
const maxPrefixes = 1 << 30

// folder is a directory on its way into the store.
type folder struct {
	node  *livetree.Node
	below []*folder
	// digest stands for its listing and all those below. It proves nothing if unsettled is set.
	digest    string
	unsettled bool

	path     string
	manifest manifest
	// hash is the manifest's, once that is stored.
	hash string
}

func newFolder(n *livetree.Node) *folder {
	f := &folder{node: n, unsettled: n.Recent, below: make([]*folder, len(n.Below))}
	own := sha256.Sum256(n.Data)
	digests := own[:]
	for i, below := range n.Below {
		f.below[i] = newFolder(below)
		digests, f.unsettled = append(digests, f.below[i].digest...), f.unsettled || f.below[i].unsettled
	}
	f.digest = hashOf(digests)
	return f
}

// take stores what has changed in a tree that client has listed.
func (s *store) take(client *livetree.Client, listed livetree.Top) (*scan, error) {
	c, top := &scan{Top: listed, store: s}, newFolder(listed.Node)
	err := c.compare(top)
	if err == nil && len(c.wanted) > 0 {
		err = c.fetch(client)
	}
	if err == nil {
		err = c.seal(top)
	}
	c.tree = top.hash
	return c, err
}

// compare fills in what is known of f from the last time, and notes what is not.
func (c *scan) compare(f *folder) error {
	var digest, hash, data []byte
	if err := c.store.lookUp(`SELECT digest, manifest FROM seen WHERE path = ?`, f.path, &digest, &hash); err != nil {
		return err
	}
	if string(digest) == f.digest {
		f.hash = string(hash)
		return nil
	}
	listing, err := f.node.Listing()
	var known manifest
	if err == nil && hash != nil {
		if known, err = c.store.manifest(dirEntry(string(hash))); err == nil {
			err = c.store.lookUp(`SELECT listing FROM seen WHERE path = ?`, f.path, &data)
		}
	}
	if err != nil {
		return err
	}
	if c.prefixes += int64(len(f.path)) * int64(len(listing.Entries)); c.prefixes > maxPrefixes {
		return errors.New("the tree has too many long paths; ignore some")
	}
	earlier, _ := livetree.Decode(data) // at worst, all is read
	f.manifest = manifest{listing.Rules, make([]entry, len(listing.Entries))}
	dirs := f.below
	for i, e := range listing.Entries {
		f.manifest.entries[i] = entry{name: e.Name, kind: e.Kind, mode: e.Mode, ref: e.Target}
		switch stored := known.find(e.Name); {
		case e.Kind == livetree.Dir:
			dirs[0].path = livetree.Join(f.path, e.Name)
			if err := c.compare(dirs[0]); err != nil {
				return err
			}
			dirs = dirs[1:]
		case e.Kind != livetree.File:
		case stored.kind == livetree.File && !e.Recent && e == findListed(earlier, e.Name):
			f.manifest.entries[i] = stored
		default:
			c.wanted, c.targets = append(c.wanted, livetree.Join(f.path, e.Name)), append(c.targets, &f.manifest.entries[i])
		}
	}
	return nil
}

func findListed(l livetree.Listing, name string) livetree.Entry {
	if i, found := slices.BinarySearchFunc(l.Entries, name, func(e livetree.Entry, name string) int { return strings.Compare(e.Name, name) }); found {
		return l.Entries[i]
	}
	return livetree.Entry{}
}

// batch keeps a request for files well within a frame.
const batch = 2048

func (c *scan) fetch(client *livetree.Client) (err error) {
	targets := c.targets
	for paths := range slices.Chunk(c.wanted, batch) {
		err = client.Ask(paths)
		for i := 0; i < len(paths) && err == nil; i, targets = i+1, targets[1:] {
			err = c.receive(client, targets[0])
		}
		if err == nil {
			err = client.Received()
		}
		if err != nil {
			break
		}
	}
	return err
}

func (c *scan) receive(client *livetree.Client, e *entry) (err error) {
	var hashes []byte
	e.kind, err = client.Receive(func(chunk []byte) error {
		hash, err := c.store.put(chunk)
		hashes, e.size = append(hashes, hash...), e.size+int64(len(chunk))
		return err
	})
	if e.ref = string(hashes); err == nil && e.size > livetree.ChunkSize {
		e.ref, err = c.store.put(hashes)
	}
	return err
}

// seal stores the manifests from f down.
func (c *scan) seal(f *folder) (err error) {
	if f.hash != "" {
		return nil
	}
	dirs := f.below
	for i, e := range f.manifest.entries {
		switch e.kind {
		case livetree.Dir:
			if err := c.seal(dirs[0]); err != nil {
				return err
			}
			f.manifest.entries[i].ref, f.unsettled, dirs = dirs[0].hash, f.unsettled || dirs[0].unsettled, dirs[1:]
		case livetree.Unreadable:
			c.unreadable, f.unsettled = append(c.unreadable, livetree.Join(f.path, e.name)), true
		case livetree.Missing:
			f.unsettled = true
		default:
		}
	}
	f.manifest.entries = slices.DeleteFunc(f.manifest.entries, func(e entry) bool { return e.kind == livetree.Missing })
	if f.hash, err = c.store.put(codec.Append(nil, &f.manifest)); err != nil {
		return err
	}
	if f.unsettled {
		f.digest = ""
	}
	return c.store.exec(`INSERT INTO seen VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET digest = ?2, manifest = ?3, listing = ?4`,
		blob(f.path), blob(f.digest), blob(f.hash), f.node.Data)
}

// stamp gives each step the stamp of the file that it replaces.
func (c *scan) stamp(steps []livetree.Step) error {
	nodes, listings := map[string]*livetree.Node{"": c.Node}, map[string]livetree.Listing{}
	var list func(dir string) error
	list = func(dir string) error {
		if _, done := listings[dir]; done {
			return nil
		}
		if above, _ := livetree.Split(dir); dir != "" {
			if err := list(above); err != nil || nodes[dir] == nil {
				return err
			}
		}
		listing, err := nodes[dir].Listing()
		if err != nil {
			return err
		}
		below := nodes[dir].Below
		for _, e := range listing.Entries {
			if e.Kind == livetree.Dir {
				nodes[livetree.Join(dir, e.Name)], below = below[0], below[1:]
			}
		}
		listings[dir] = listing
		return nil
	}
	for i, step := range steps {
		if dir, name := livetree.Split(step.Path); step.Was.Kind == livetree.File {
			if err := list(dir); err != nil {
				return err
			}
			steps[i].Was.Stamp = findListed(listings[dir], name).Stamp
		}
	}
	return nil
}
