package wire

// Codex's calls on files.
var (
	ReadFile         = Method[PathParams, FileData]{"fs/readFile"}
	WriteFile        = Method[WriteFileParams, Empty]{"fs/writeFile"}
	CreateDirectory  = Method[TreeParams, Empty]{"fs/createDirectory"}
	GetMetadata      = Method[PathParams, Metadata]{"fs/getMetadata"}
	GetMetadataBatch = Method[BatchParams, BatchResult]{"fs/getMetadataBatch"}
	Canonicalize     = Method[PathParams, PathResult]{"fs/canonicalize"}
	ReadDirectory    = Method[PathParams, Directory]{"fs/readDirectory"}
	Walk             = Method[WalkParams, WalkResult]{"fs/walk"}
	Remove           = Method[TreeParams, Empty]{"fs/remove"}
	Copy             = Method[CopyParams, Empty]{"fs/copy"}

	Open       = Method[OpenParams, HandleRef]{"fs/open"}
	ReadBlock  = Method[ReadBlockParams, Block]{"fs/readBlock"}
	WriteBlock = Method[WriteBlockParams, Empty]{"fs/writeBlock"}
	Close      = Method[HandleRef, Empty]{"fs/close"}
)

// berth's calls on files.
var (
	Rename  = Method[RenameParams, Empty]{"berth/fs/rename"}
	Chmod   = Method[ChmodParams, Empty]{"berth/fs/chmod"}
	Symlink = Method[SymlinkParams, Empty]{"berth/fs/symlink"}
	// WriteAtomic leaves the old content or the new, whatever happens.
	WriteAtomic = Method[WriteAtomicParams, Empty]{"berth/fs/writeAtomic"}
	// Stat describes a link itself if FollowSymlinks is false.
	Stat = Method[PathParams, FileInfo]{"berth/fs/stat"}
	// ListDirectory describes each entry itself, links too, sorted by name.
	ListDirectory = Method[PathParams, Listing]{"berth/fs/list"}
)

// Limits on calls on files.
const (
	MaxReadFile = 512 << 20
	MaxBlock    = 1 << 20
	MaxHandles  = 128
	MaxHandleID = 32
	MaxBatch    = 1024
)

// PathParams name a file.
type PathParams struct {
	Path Path `json:"path"`
	// FollowSymlinks is true if it is absent.
	FollowSymlinks *bool    `json:"followSymlinks,omitzero"`
	Sandbox        *Sandbox `json:"sandbox,omitzero"`
}

// Unless reports the value of an option that is true by default.
func Unless(option *bool) bool { return option == nil || *option }

// FileData is a file's content.
type FileData struct {
	Data []byte `json:"dataBase64"`
}

// WriteFileParams create or replace a file.
type WriteFileParams struct {
	PathParams
	FileData
}

// TreeParams make or remove a directory. Both options are true if they are absent.
type TreeParams struct {
	PathParams
	Recursive *bool `json:"recursive,omitzero"`
	Force     *bool `json:"force,omitzero"`
}

// Metadata describes a file, or a link's target.
type Metadata struct {
	IsDirectory  bool  `json:"isDirectory"`
	IsFile       bool  `json:"isFile"`
	IsSymlink    bool  `json:"isSymlink"`
	Size         int64 `json:"size"`
	CreatedAtMs  int64 `json:"createdAtMs"`
	ModifiedAtMs int64 `json:"modifiedAtMs"`
}

// BatchParams name several files.
type BatchParams struct {
	Paths          []Path   `json:"paths"`
	FollowSymlinks *bool    `json:"followSymlinks,omitzero"`
	Sandbox        *Sandbox `json:"sandbox,omitzero"`
}

// BatchResult has an item for each path, in order.
type BatchResult struct {
	Results []BatchItem `json:"results"`
}

// BatchItem has one of its two fields.
type BatchItem struct {
	Ok  *Metadata `json:"Ok,omitzero"`
	Err *Error    `json:"Err,omitzero"`
}

// PathResult is a real path.
type PathResult struct {
	Path Path `json:"path"`
}

// Directory lists a directory, without its dangling links.
type Directory struct {
	Entries []DirectoryEntry `json:"entries"`
}

// DirectoryEntry describes an entry, or a link's target.
type DirectoryEntry struct {
	FileName    string `json:"fileName"`
	IsDirectory bool   `json:"isDirectory"`
	IsFile      bool   `json:"isFile"`
}

// WalkParams ask for a tree.
type WalkParams struct {
	Path    Path        `json:"path"`
	Options WalkOptions `json:"options"`
	Sandbox *Sandbox    `json:"sandbox,omitzero"`
}

// WalkOptions bound a walk.
type WalkOptions struct {
	MaxDepth                uint64 `json:"maxDepth"`
	MaxDirectories          uint64 `json:"maxDirectories"`
	MaxEntries              uint64 `json:"maxEntries"`
	FollowDirectorySymlinks bool   `json:"followDirectorySymlinks"`
	PruneHiddenDirectories  bool   `json:"pruneHiddenDirectories,omitzero"`
}

// WalkResult is a tree, breadth first.
type WalkResult struct {
	Entries   []WalkEntry `json:"entries"`
	Errors    []WalkError `json:"errors"`
	Truncated bool        `json:"truncated"`
}

// WalkEntry has the Kind "file" or "directory".
type WalkEntry struct {
	Path Path   `json:"path"`
	Kind string `json:"kind"`
}

// WalkError is a part of a tree that could not be read.
type WalkError struct {
	Path    Path   `json:"path"`
	Message string `json:"message"`
}

// RenameParams move a file.
type RenameParams struct {
	Source      Path     `json:"sourcePath"`
	Destination Path     `json:"destinationPath"`
	Sandbox     *Sandbox `json:"sandbox,omitzero"`
}

// CopyParams copy a file or a tree.
type CopyParams struct {
	RenameParams
	Recursive bool `json:"recursive"`
}

// ChmodParams set a file's permissions, up to 0o7777.
type ChmodParams struct {
	Path    Path     `json:"path"`
	Mode    uint32   `json:"mode"`
	Sandbox *Sandbox `json:"sandbox,omitzero"`
}

// SymlinkParams make Path a link. Target is its text, and no URI.
type SymlinkParams struct {
	Path    Path     `json:"path"`
	Target  string   `json:"target"`
	Sandbox *Sandbox `json:"sandbox,omitzero"`
}

// WriteAtomicParams replace a file. Without a Mode, it keeps the one that it had.
type WriteAtomicParams struct {
	Path Path `json:"path"`
	FileData
	Mode    *uint32  `json:"mode,omitzero"`
	Sandbox *Sandbox `json:"sandbox,omitzero"`
}

// FileInfo describes a file.
type FileInfo struct {
	Name string `json:"name"`
	// Mode has the type and the permissions, as st_mode does.
	Mode         uint32 `json:"mode"`
	Size         int64  `json:"size"`
	ModifiedAtMs int64  `json:"modifiedAtMs"`
	// Target is the text of a link.
	Target string `json:"target,omitzero"`
}

// Listing is a directory's entries.
type Listing struct {
	Entries []FileInfo `json:"entries"`
}

// HandleRef names an open file.
type HandleRef struct {
	HandleID string `json:"handleId"`
}

// OpenParams open a file.
type OpenParams struct {
	HandleID string   `json:"handleId"`
	Path     Path     `json:"path"`
	Mode     OpenMode `json:"mode,omitzero"`
	Sandbox  *Sandbox `json:"sandbox,omitzero"`
	// FollowSymlinks is as in [PathParams]. Only berth's server reads it.
	FollowSymlinks *bool `json:"followSymlinks,omitzero"`
	// Draft, with [OpenReplace], has berth's server make Path anew, and remove it when the handle or its connection ends.
	Draft bool `json:"berthDraft,omitzero"`
}

// OpenMode is what a handle is for. The default is reading.
type OpenMode string

// The modes.
const (
	OpenRead    OpenMode = "read"
	OpenReplace OpenMode = "replace"
)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *OpenMode) UnmarshalText(text []byte) error { return oneOf(m, text, OpenRead, OpenReplace) }

// ReadBlockParams ask for a part of an open file.
type ReadBlockParams struct {
	HandleID string `json:"handleId"`
	Offset   uint64 `json:"offset"`
	Len      uint64 `json:"len"`
}

// Block is a part of a file. EOF is set if it is shorter than was asked for.
type Block struct {
	Chunk []byte `json:"chunk"`
	EOF   bool   `json:"eof"`
}

// WriteBlockParams write a part of an open file.
type WriteBlockParams struct {
	HandleID string `json:"handleId"`
	Offset   uint64 `json:"offset"`
	Chunk    []byte `json:"chunk"`
}
