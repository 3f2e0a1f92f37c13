//go:build !linux

package proc

import (
	"os/exec"
	"time"
)

func startWithSlack(cmd *exec.Cmd, _ time.Duration) error { return cmd.Start() }

// Only Linux has subreapers. Other systems terminate only the process group.

func adoptOrphans() {}

func listChildren() []int { return nil }

// Only Linux has a sandbox.

func setHardLimits(_, _ uint64) {}

func measureUsage() (tasks, memory int64) { return 0, 0 }
