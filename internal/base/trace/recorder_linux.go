//go:build amd64 || arm64

package trace

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxPaths limits the paths in a trace. maxLinks is the kernel's limit on the symbolic links in one path.
const (
	maxPaths = 500_000
	maxLinks = 40
)

// A recorder builds a trace. It inspects each path before the call runs, since a build removes files that it has used.
type recorder struct {
	options          Options
	paths            map[string]Access
	changedPaths     map[string]bool
	incompleteReason string
	external         externalInputs
	signals          signalUse

	dirs         map[string]bool   // paths that are known to be directories, and not symbolic links
	interpreters map[string]string // keyed by program path
	groups       map[thread]group  // keyed by the PID of the group leader
	memberOf     map[thread]group  // nil for a thread in no group
}

// A group maps each file to the first access by its members, which is a read or a write.
type group map[string]Access

func newRecorder(options Options) recorder {
	return recorder{
		options: options, paths: map[string]Access{}, dirs: map[string]bool{}, interpreters: map[string]string{},
		groups: map[thread]group{}, memberOf: map[thread]group{}, changedPaths: map[string]bool{},
	}
}

func (r *recorder) buildTrace() Trace {
	t := Trace{
		Paths: maps.Clone(r.paths), Changed: maps.Clone(r.changedPaths),
		Groups: map[int][]string{}, Incomplete: r.incompleteReason,
		External: r.external.description, UsedNetwork: r.external.usedNetwork,
		Channels:      slices.Clone(r.external.channels),
		Interruptible: r.signals.mayInterrupt(),
	}
	for leader, files := range r.groups {
		for path, access := range files {
			if access == Read {
				t.Groups[int(leader)] = append(t.Groups[int(leader)], path)
			}
		}
		slices.Sort(t.Groups[int(leader)])
	}
	return t
}

func isVirtual(path string) bool {
	firstComponent, _, _ := strings.Cut(path[1:], "/")
	return firstComponent == "proc" || firstComponent == "sys" ||
		firstComponent == "dev" && !strings.HasPrefix(path, "/dev/shm/")
}

func (r *recorder) recordAccess(caller thread, path string, access Access) {
	if isVirtual(path) {
		return
	} else if len(r.paths) >= maxPaths {
		r.incompleteReason = "a step used too many files"
		return
	}
	r.paths[path] = r.paths[path].MergeAccess(access)
	if access.Has(Written) {
		r.recordChange(path)
	}
	if !access.Has(Read | Written) {
		return
	}
	if path == r.options.Marker {
		process, _ := caller.readProcessIDs()
		r.groups[process] = group{}
	} else if files := r.findGroup(caller); files != nil && files[path] == 0 {
		files[path] = access & (Read | Written)
	}
}

// findGroup returns the group of the nearest ancestor of caller that is a group leader.
func (r *recorder) findGroup(caller thread) group {
	files, isCached := r.memberOf[caller]
	if !isCached && len(r.groups) > 0 {
		tracerPID := thread(os.Getpid())
		_, parent := caller.readProcessIDs()
		for ; files == nil && parent != 0 && parent != tracerPID; _, parent = parent.readProcessIDs() {
			files = r.groups[parent]
		}
		r.memberOf[caller] = files
	}
	return files
}

// A resolvedPath is the result of path resolution.
type resolvedPath struct {
	path string
	kind uint32 // the S_IFMT bits of the file mode, or 0 if path does not exist
	// isPartial is true if resolution failed before the last component, so nothing can be created at the path.
	isPartial bool
}

func (t resolvedPath) getLookupAccess() Access {
	if t.kind == 0 {
		return Absent
	}
	return Present
}

// resolvePath resolves path as the kernel will, and records the symbolic links and the directories before ".." that it
// traverses.
func (r *recorder) resolvePath(caller thread, path string, followLast bool) resolvedPath {
	currentPath := resolvedPath{path: "/", kind: unix.S_IFDIR}
	for linkCount := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		if name == "" || name == "." {
			continue
		}
		if currentPath.kind != unix.S_IFDIR {
			currentPath.isPartial = true
			break
		}
		if name == ".." {
			r.recordAccess(caller, currentPath.path, Present)
			currentPath.path = filepath.Dir(currentPath.path)
			continue
		}
		nextPath := strings.TrimSuffix(currentPath.path, "/") + "/" + name
		if nextPath == "/proc/self" || nextPath == "/proc/thread-self" {
			nextPath = caller.procDir()
		}
		kind := r.readFileType(nextPath)
		if kind != unix.S_IFLNK || path == "" && !followLast || linkCount == maxLinks {
			currentPath = resolvedPath{path: nextPath, kind: kind}
			continue
		}
		r.recordAccess(caller, nextPath, Present|Read)
		destination, _ := os.Readlink(nextPath)
		linkCount, path = linkCount+1, destination+"/"+path
		if strings.HasPrefix(destination, "/") {
			currentPath.path = "/"
		}
	}
	return currentPath
}

func (r *recorder) readFileType(path string) uint32 {
	if r.dirs[path] {
		return unix.S_IFDIR
	}
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return 0
	}
	kind := stat.Mode & unix.S_IFMT
	if kind == unix.S_IFDIR && len(r.dirs) < maxPaths {
		r.dirs[path] = true
	}
	return kind
}

func (r *recorder) recordStat(caller thread, path string) {
	found := r.resolvePath(caller, path, true)
	r.recordAccess(caller, found.path, found.getLookupAccess())
}

func (r *recorder) recordList(dir string) {
	if dir != "" {
		r.recordAccess(0, dir, Present|Listed)
	}
}

func (r *recorder) recordRead(caller thread, found resolvedPath) {
	access := found.getLookupAccess()
	if found.kind != 0 && found.kind != unix.S_IFDIR && !found.isPartial {
		access |= Read
	}
	r.recordAccess(caller, found.path, access)
}

func (r *recorder) recordOpen(caller thread, path string, flags uint64) {
	found := r.resolvePath(caller, path, true)
	mode, hasCreateFlag := flags&unix.O_ACCMODE, flags&unix.O_CREAT != 0
	switch {
	case found.kind == unix.S_IFCHR || found.kind == unix.S_IFBLK:
		r.external.recordDevice(found.path)
	case found.kind == unix.S_IFIFO && !found.isPartial:
		if !r.changedPaths[found.path] && !isVirtual(found.path) { // the command did not create the named pipe
			r.external.recordChannel(found.path)
		}
	case flags&unix.O_PATH != 0 || found.isPartial || found.kind == unix.S_IFDIR || found.kind == 0 && !hasCreateFlag:
		r.recordAccess(caller, found.path, found.getLookupAccess())
	case mode == unix.O_RDONLY && found.kind != 0:
		r.recordRead(caller, found)
	case hasCreateFlag && (flags&unix.O_TRUNC != 0 || flags&unix.O_EXCL != 0 && found.kind == 0):
		r.recordWrite(caller, found)
	case hasCreateFlag && mode == unix.O_WRONLY && flags&unix.O_EXCL == 0:
		// The previous content of a log matters only if the log is also read, which is recorded separately.
		r.recordAccess(caller, filepath.Dir(found.path), Present)
		r.recordChange(found.path)
	default:
		r.recordRead(caller, found)
		r.recordAccess(caller, found.path, Written)
	}
}

func (r *recorder) recordWrite(caller thread, found resolvedPath) {
	r.recordAccess(caller, filepath.Dir(found.path), Present)
	r.recordAccess(caller, found.path, Created|Written)
}

func (r *recorder) recordChange(path string) {
	if len(r.changedPaths) >= maxPaths {
		r.incompleteReason = "a step changed too many files"
	} else if !isVirtual(path) {
		r.changedPaths[path] = true
	}
}

// recordAlter records a file that is removed, or whose size or metadata changes. It returns the resolved path, or "" if
// the file does not exist.
func (r *recorder) recordAlter(caller thread, path string, followLast bool) string {
	found := r.resolvePath(caller, path, followLast)
	if found.kind == 0 || found.isPartial {
		return ""
	}
	r.recordChange(found.path)
	delete(r.dirs, found.path)
	return found.path
}

// recordCreate records a new directory or link.
func (r *recorder) recordCreate(caller thread, path string) {
	found := r.resolvePath(caller, path, false)
	delete(r.dirs, found.path) // a directory of that name may have been removed
	found.kind = r.readFileType(found.path)
	if found.kind == 0 && !found.isPartial {
		r.recordAccess(caller, filepath.Dir(found.path), Present)
		r.recordAccess(caller, found.path, Absent|Written)
	} else {
		r.recordAccess(caller, found.path, found.getLookupAccess())
	}
}

// recordMove records a rename or hard link of path from to path to, through which the file may then be read.
func (r *recorder) recordMove(caller thread, from, to string) error {
	source, destination := r.resolvePath(caller, from, false), r.resolvePath(caller, to, false)
	r.recordRead(caller, source)
	if source.kind == 0 || source.isPartial {
		return nil
	}
	if destination.isPartial {
		r.recordAccess(caller, destination.path, destination.getLookupAccess())
		return nil
	}
	r.recordWrite(caller, destination)
	r.recordChange(source.path)
	delete(r.dirs, destination.path)
	if source.kind != unix.S_IFDIR {
		return nil
	}
	clear(r.dirs)
	return filepath.WalkDir(source.path, func(path string, entry os.DirEntry, err error) error {
		if err != nil {
			return errors.New("a program moved a directory that cannot be read")
		}
		if entry.IsDir() {
			r.recordList(path)
		} else {
			r.recordAccess(caller, path, Present|Read)
		}
		return nil
	})
}

func (r *recorder) recordExecute(caller thread, path string) {
	const maxInterpreters = 6
	delete(r.memberOf, caller) // an earlier process may have had this ID
	for range maxInterpreters {
		found := r.resolvePath(caller, path, true)
		r.recordRead(caller, found)
		if found.kind != unix.S_IFREG {
			return
		}
		interpreter, isCached := r.interpreters[found.path]
		if !isCached || r.paths[found.path].Has(Written) {
			interpreter = readInterpreter(found.path)
			r.interpreters[found.path] = interpreter
		}
		path = interpreter
		if path == "" {
			return
		} else if path[0] != '/' {
			dir, _ := caller.resolveDescriptor(unix.AT_FDCWD)
			path = dir + "/" + path
		}
	}
}

// readInterpreter returns the program that the kernel loads to run program, a script or dynamic executable, or "".
func readInterpreter(program string) string {
	fd, err := unix.Open(program, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	file := os.NewFile(uintptr(fd), program)
	defer func() { _ = file.Close() }()
	readFirstToken := func(text io.Reader) string {
		start, _ := io.ReadAll(io.LimitReader(text, unix.PathMax))
		start = bytes.TrimLeft(start, " \t")
		if end := bytes.IndexAny(start, " \t\n\x00"); end >= 0 {
			start = start[:end]
		}
		return string(start)
	}
	var magic [2]byte
	_, _ = file.Read(magic[:])
	if string(magic[:]) == "#!" {
		return readFirstToken(file)
	}
	if binary, err := elf.NewFile(file); err == nil {
		for _, segment := range binary.Progs {
			if segment.Type == elf.PT_INTERP {
				return readFirstToken(segment.Open())
			}
		}
	}
	return ""
}
