//go:build amd64 || arm64

package trace

import (
	"maps"

	"golang.org/x/sys/unix"
)

// An action is the effect of a system call.
type action int

// The actions on a path.
const (
	statPath    action = iota // checks existence, size or timestamps
	openFile                  // opens the path; the next argument holds the flags
	openHow                   // opens the path; the next argument points to the flags
	createFile                // opens and truncates the file
	executeFile               // executes the file; the kernel also reads its interpreter
	makeEntry                 // creates a directory, a symbolic link or a special file, and fails if the path exists
	moveEntry                 // renames or hard-links the file to the next path argument
	removeEntry
	alterFile // changes the file's size, mode, owner, times or extended attributes

	listDirectory   // reads the directory whose descriptor is the first argument
	alterDescriptor // changes the metadata of the file whose descriptor is the first argument
	changeMounts    // changes path resolution
	connectSocket
	setUpRing // sets up io_uring
	setHandler
	sendSignal // sends a signal; the argument before the signal number is the target ID
	setAlarm
	setIntervalTimer
	createTimer
)

// A call describes a system call that the filter intercepts.
type call struct {
	action action
	// arg is the index of the path or signal argument. If hasDirFD is true, the preceding argument is the descriptor of
	// the base directory of a relative path.
	arg      int
	hasDirFD bool
	// noFollow is true if the call changes a symbolic link and not its target. flagsArg, if not 0, is the index of the
	// argument that can request that with AT_SYMLINK_NOFOLLOW.
	noFollow bool
	flagsArg int
}

// interceptedCalls maps the number of each intercepted call to its description.
var interceptedCalls = func() map[uint32]call {
	all := map[uint32]call{
		unix.SYS_OPENAT:     {action: openFile, arg: 1, hasDirFD: true},
		unix.SYS_OPENAT2:    {action: openHow, arg: 1, hasDirFD: true},
		unix.SYS_NEWFSTATAT: {action: statPath, arg: 1, hasDirFD: true},
		unix.SYS_STATX:      {action: statPath, arg: 1, hasDirFD: true},
		unix.SYS_FACCESSAT:  {action: statPath, arg: 1, hasDirFD: true},
		unix.SYS_FACCESSAT2: {action: statPath, arg: 1, hasDirFD: true},
		unix.SYS_READLINKAT: {action: statPath, arg: 1, hasDirFD: true},
		unix.SYS_CHDIR:      {action: statPath},
		unix.SYS_STATFS:     {action: statPath},
		unix.SYS_EXECVE:     {action: executeFile},
		unix.SYS_EXECVEAT:   {action: executeFile, arg: 1, hasDirFD: true},
		unix.SYS_GETDENTS64: {action: listDirectory},
		unix.SYS_MKDIRAT:    {action: makeEntry, arg: 1, hasDirFD: true},
		unix.SYS_MKNODAT:    {action: makeEntry, arg: 1, hasDirFD: true},
		unix.SYS_SYMLINKAT:  {action: makeEntry, arg: 2, hasDirFD: true},
		unix.SYS_LINKAT:     {action: moveEntry, arg: 1, hasDirFD: true},
		unix.SYS_RENAMEAT:   {action: moveEntry, arg: 1, hasDirFD: true},
		unix.SYS_RENAMEAT2:  {action: moveEntry, arg: 1, hasDirFD: true},
		unix.SYS_UNLINKAT:   {action: removeEntry, arg: 1, hasDirFD: true},

		unix.SYS_TRUNCATE:      {action: alterFile},
		unix.SYS_FCHMODAT:      {action: alterFile, arg: 1, hasDirFD: true},
		unix.SYS_FCHMODAT2:     {action: alterFile, arg: 1, hasDirFD: true, flagsArg: 3},
		unix.SYS_UTIMENSAT:     {action: alterFile, arg: 1, hasDirFD: true, flagsArg: 3},
		unix.SYS_FCHOWNAT:      {action: alterFile, arg: 1, hasDirFD: true, flagsArg: 4},
		unix.SYS_SETXATTR:      {action: alterFile},
		unix.SYS_REMOVEXATTR:   {action: alterFile},
		unix.SYS_LSETXATTR:     {action: alterFile, noFollow: true},
		unix.SYS_LREMOVEXATTR:  {action: alterFile, noFollow: true},
		unix.SYS_SETXATTRAT:    {action: alterFile, arg: 1, hasDirFD: true, flagsArg: 2},
		unix.SYS_REMOVEXATTRAT: {action: alterFile, arg: 1, hasDirFD: true, flagsArg: 2},
		unix.SYS_FCHMOD:        {action: alterDescriptor},
		unix.SYS_FCHOWN:        {action: alterDescriptor},
		unix.SYS_FSETXATTR:     {action: alterDescriptor},
		unix.SYS_FREMOVEXATTR:  {action: alterDescriptor},

		unix.SYS_MOUNT:             {action: changeMounts},
		unix.SYS_MOVE_MOUNT:        {action: changeMounts},
		unix.SYS_CHROOT:            {action: changeMounts},
		unix.SYS_PIVOT_ROOT:        {action: changeMounts},
		unix.SYS_SETNS:             {action: changeMounts},
		unix.SYS_OPEN_BY_HANDLE_AT: {action: changeMounts},

		unix.SYS_CONNECT:        {action: connectSocket},
		unix.SYS_IO_URING_SETUP: {action: setUpRing},

		unix.SYS_RT_SIGACTION:      {action: setHandler},
		unix.SYS_KILL:              {action: sendSignal, arg: 1},
		unix.SYS_TKILL:             {action: sendSignal, arg: 1},
		unix.SYS_TGKILL:            {action: sendSignal, arg: 2},
		unix.SYS_RT_SIGQUEUEINFO:   {action: sendSignal, arg: 1},
		unix.SYS_RT_TGSIGQUEUEINFO: {action: sendSignal, arg: 2},
		unix.SYS_SETITIMER:         {action: setIntervalTimer},
		unix.SYS_TIMER_CREATE:      {action: createTimer},
	}
	maps.Copy(all, legacyCalls)
	return all
}()
