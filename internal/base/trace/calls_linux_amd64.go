package trace

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

// legacyCalls are the calls that newer architectures lack.
var legacyCalls = map[uint32]call{
	unix.SYS_OPEN:      {action: openFile},
	unix.SYS_CREAT:     {action: createFile},
	unix.SYS_STAT:      {action: statPath},
	unix.SYS_LSTAT:     {action: statPath},
	unix.SYS_ACCESS:    {action: statPath},
	unix.SYS_READLINK:  {action: statPath},
	unix.SYS_GETDENTS:  {action: listDirectory},
	unix.SYS_MKDIR:     {action: makeEntry},
	unix.SYS_MKNOD:     {action: makeEntry},
	unix.SYS_SYMLINK:   {action: makeEntry, arg: 1},
	unix.SYS_LINK:      {action: moveEntry},
	unix.SYS_RENAME:    {action: moveEntry},
	unix.SYS_UNLINK:    {action: removeEntry},
	unix.SYS_RMDIR:     {action: removeEntry},
	unix.SYS_CHMOD:     {action: alterFile},
	unix.SYS_CHOWN:     {action: alterFile},
	unix.SYS_LCHOWN:    {action: alterFile, noFollow: true},
	unix.SYS_UTIME:     {action: alterFile},
	unix.SYS_UTIMES:    {action: alterFile},
	unix.SYS_FUTIMESAT: {action: alterFile, arg: 1, hasDirFD: true},
	unix.SYS_ALARM:     {action: setAlarm},
}
