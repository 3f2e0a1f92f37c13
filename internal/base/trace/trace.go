// Package trace records the files that a command and its descendants read, and the paths that they fail to find.
//
// On Linux, a seccomp filter suspends each system call that takes a path until the tracer has recorded the path. That
// needs no privileges, works for static programs, and leaves ptrace available to debuggers and sanitizers. Other
// systems have no tracer.
package trace

// Options configure the tracer.
type Options struct {
	// Marker is the real path of a file. A process that reads it becomes the leader of an entry in Trace.Groups.
	Marker string
	// Writable, if not empty, lists the only directories in which the command may change a file's mode, owner, times or
	// extended attributes. Landlock restricts every other kind of write, but not those.
	Writable []string
	// GuardOnly intercepts just the calls that Writable restricts, so the trace lists no reads.
	GuardOnly bool
	// Offline makes each network connection fail with ENETUNREACH.
	Offline bool
}

// An Access is a bit set of the ways in which a path was accessed.
type Access uint8

// Exactly one of Absent, Present and Created is set. It describes the first access to the path.
const (
	Absent  Access = 1 << iota // a lookup failed
	Present                    // a lookup succeeded
	Created                    // the file was created or truncated, so its previous content is irrelevant
	Read                       // a file was read or executed, or a link was followed
	Listed                     // the entries of a directory were read
	Written
)

// Has reports whether u contains any bit of other.
func (u Access) Has(other Access) bool { return u&other != 0 }

// MergeAccess returns u combined with laterAccess, a subsequent access to the same path.
func (u Access) MergeAccess(laterAccess Access) Access {
	if u == 0 {
		return laterAccess
	}
	return u | laterAccess&^(Absent|Present|Created)
}

// A Trace holds the file accesses of a command. Its paths are absolute, and only their last component can be a link. If
// a lookup failed, the trace has the first missing component. /proc, /sys and devices are omitted.
type Trace struct {
	Paths map[string]Access
	// Changed is the set of paths that may have been created, written, renamed or removed, or whose mode or timestamps
	// may have changed.
	Changed map[string]bool
	// Groups maps the PID of each process that read Options.Marker to the files that its descendants read and had not
	// written themselves.
	Groups map[int][]string
	// Incomplete is the reason that Paths may be incomplete, or "".
	Incomplete string

	// External describes an input that is not a file, such as the network or a GPU, if the command used one.
	External string
	// UsedNetwork is true if the command tried to open a network connection.
	UsedNetwork bool
	// Channels lists the Unix sockets that the command tried to connect to, and the named pipes that it opened.
	Channels []string
	// Interruptible is true if a signal may have made an intercepted call fail with EINTR, which the call never does
	// otherwise. The result is then unreliable, and the caller must rerun the command without the tracer.
	Interruptible bool
}
