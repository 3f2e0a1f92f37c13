package worker

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/exec/wrapper"
	"github.com/rbisect/rbisect/internal/probe"
)

// A slot is one worker, with directories that persist between probes.
type slot struct {
	config   *Config
	dir      string
	nextTask chan *task

	// Pool.mu guards the following fields.
	task      *task
	lastProbe probe.Probe

	isolator               *isolator
	tree                   tree
	contents               treeContents // identifies the tree's current content
	features               treeFeatures
	checkoutTime           time.Time // time of the tree's last checkout
	lastPreparation        preparation
	mayBeDirtyOutsideRepro bool // the last probe may have written outside the repro's directory
	wrappers               wrapper.Dir
	hasWrappers            bool
	buildDirs              []*buildDir
	buildDirCount          int
	rocm                   linkedROCm
	passedKernelTests      []string // the settings with which the GPU has run the test kernel
}

func newSlot(config *Config, dir string) *slot {
	return &slot{
		config: config, dir: dir, nextTask: make(chan *task, 1), wrappers: wrapper.Dir(filepath.Join(dir, "wrappers")),
		tree: newTree(filepath.Join(dir, "root")),
	}
}

// computeAffinity returns a score for running p in s. A higher score means fewer files to write.
func (s *slot) computeAffinity(p probe.Probe) int {
	isCMake := func(step probe.Step) bool { return step.CMake != nil }
	switch {
	case s.lastProbe.Toolchain == p.Toolchain && slices.ContainsFunc(s.lastProbe.Steps, isCMake) &&
		slices.ContainsFunc(p.Steps, isCMake):
		return 3
	case newTreeContents(s.lastProbe) == newTreeContents(p):
		return 2
	case s.lastProbe.Steps != nil:
		return 1
	}
	return 0
}
