package main

import (
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// runWithSeccompFilter implements the program "forbid FEATURES PROGRAM [ARG...]". It runs PROGRAM under a seccomp
// filter that disables FEATURES, which are "namespaces", "landlock" or both. The namespace rules match Docker's default
// profile.
func runWithSeccompFilter() {
	if len(os.Args) < 3 {
		log.Fatal("usage: forbid FEATURES PROGRAM [ARG...]")
	}
	const firstArgOffset = 16 // in struct seccomp_data
	loadWord := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	skipUnless := func(test uint16, value uint32, count uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: count}
	}
	returnErrno := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	filter := []unix.SockFilter{loadWord(0)}
	if strings.Contains(os.Args[1], "landlock") {
		filter = append(filter, skipUnless(unix.BPF_JEQ, unix.SYS_LANDLOCK_CREATE_RULESET, 1), returnErrno(unix.ENOSYS))
	}
	if strings.Contains(os.Args[1], "namespaces") {
		filter = append(filter,
			skipUnless(unix.BPF_JEQ, unix.SYS_UNSHARE, 1), returnErrno(unix.EPERM),
			skipUnless(unix.BPF_JEQ, unix.SYS_CLONE3, 1), returnErrno(unix.ENOSYS),
			skipUnless(unix.BPF_JEQ, unix.SYS_CLONE, 3),
			loadWord(firstArgOffset), skipUnless(unix.BPF_JSET, unix.CLONE_NEWUSER|unix.CLONE_NEWNS, 1), returnErrno(unix.EPERM))
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	program, err := exec.LookPath(os.Args[2])
	runtime.LockOSThread()
	if err == nil {
		err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	}
	if err == nil {
		filterProgram := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		err = unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&filterProgram)), 0, 0)
	}
	if err == nil {
		err = syscall.Exec(program, os.Args[2:], os.Environ())
	}
	log.Fatal(err)
}

func init() { testPrograms["forbid"] = runWithSeccompFilter }
