package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// requirePrograms implements "require PROGRAM...". It skips the script if a program, given by name or path, is missing.
// In CI it fails instead, so that no script is skipped silently.
func requirePrograms(ts *testscript.TestScript, programs []string) {
	for _, program := range programs {
		if isInstalled(ts, program) {
			continue
		}
		if os.Getenv("CI") == "true" {
			ts.Fatalf("%s is not installed", program)
		}
		getScriptState(ts).t.Skip(program + " is not installed")
	}
}

func isInstalled(ts *testscript.TestScript, program string) bool {
	dirs := filepath.SplitList(ts.Getenv("PATH"))
	if strings.Contains(program, "/") {
		dirs = []string{""}
	}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		_, err := exec.LookPath(ts.MkAbs(filepath.Join(dir, program)))
		return err == nil
	})
}

// checkProgramExitCode implements "exits CODE PROGRAM [ARG...]", an exec that requires the exit code CODE.
func checkProgramExitCode(ts *testscript.TestScript, args []string) {
	expected, err := strconv.Atoi(args[0])
	ts.Check(err)
	if actual := runForExitCode(ts, args[1], args[2:]...); actual != expected {
		ts.Fatalf("the exit code is %d, not %d", actual, expected)
	}
}

func runForExitCode(ts *testscript.TestScript, program string, args ...string) int {
	err := ts.Exec(program, args...)
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok {
		return exitErr.ExitCode()
	}
	ts.Check(err)
	return 0
}

// checkProcessesExited implements "check-exited FILE". It fails if a process whose ID is listed in FILE still exists.
func checkProcessesExited(ts *testscript.TestScript, args []string) {
	ids := strings.Fields(ts.ReadFile(args[0]))
	if len(ids) == 0 {
		ts.Fatalf("%s lists no process", args[0])
	}
	for _, id := range ids {
		pid, err := strconv.Atoi(id)
		ts.Check(err)
		if !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			ts.Fatalf("process %d still exists", pid)
		}
	}
}

// runAndInterrupt implements the program "ctrl-c FILE PROGRAM [ARG...]". It runs PROGRAM and, once FILE is non-empty,
// sends SIGINT to its process group, as a terminal does. It exits with the exit code of PROGRAM.
func runAndInterrupt() {
	if len(os.Args) < 3 {
		log.Fatal("usage: ctrl-c FILE PROGRAM [ARG...]")
	}
	cmd := exec.Command(os.Args[2], os.Args[3:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		log.Fatal(err)
	}
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			if info, err := os.Stat(os.Args[1]); err == nil && info.Size() > 0 {
				_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)
				return
			}
		}
	}()
	if err := cmd.Wait(); err != nil {
		fmt.Fprintln(os.Stderr, "ctrl-c:", err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}
