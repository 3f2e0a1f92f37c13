package cache

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

type localHost struct {
	toolchains   *toolchain.Set
	machine      string
	fingerprints memo[string]
	hostFiles
}

// NewLocalHost returns the Host for the machine that this process runs on.
func NewLocalHost(toolchains *toolchain.Set, machine worker.Machine) Host {
	description := fmt.Sprintf("%q %v %q %s", machine.StableEnv(), machine.Limits, machine.GPUs, machine.Isolation)
	return &localHost{toolchains: toolchains, machine: description}
}

func (h *localHost) CanRun(_ probe.Probe, system string) bool { return system == "" }

// Fingerprint hashes the machine's settings and the tool list of p's toolchain. A tool's libraries are in a build's
// read set.
func (h *localHost) Fingerprint(p probe.Probe) string {
	return h.fingerprints.get(p.Toolchain, func() string {
		t, _ := h.toolchains.Get(p.Toolchain)
		encoding, _ := json.Marshal(t) // cannot fail: every field of t is JSON-encodable
		for _, dir := range t.BinDirs {
			for _, name := range h.listEntries(dir) {
				encoding = append(encoding, name...)
				if filepath.Ext(name) == ".cfg" { // clang reads default flags from .cfg files
					encoding = append(encoding, h.getStamp(filepath.Join(dir, name))...)
				}
			}
		}
		for _, tool := range slices.Sorted(maps.Keys(t.Tools)) {
			encoding = append(encoding, h.getStamp(t.Tools[tool])...)
		}
		for _, file := range t.Files {
			encoding = append(encoding, h.getStamp(file)...)
		}
		return computeDigest(append(encoding, h.machine...))
	})
}

// hostFiles memoizes the stamps and states of this machine's files and the entries of its directories.
type hostFiles struct {
	stamps, states memo[string]
	listings       memo[[]string]
}

func (f *hostFiles) getStamp(file string) string {
	return f.stamps.get(file, func() string {
		info, err := os.Stat(file)
		if err != nil {
			return "absent"
		}
		return project.ComputeStamp(info)
	})
}

func (f *hostFiles) getState(path string) string {
	return f.states.get(path, func() string { return worker.DescribePath(path) })
}

func (f *hostFiles) listEntries(dir string) []string {
	return f.listings.get(dir, func() []string { return worker.ListEntries(dir) })
}

// A memo caches the computed value for each key. The host is assumed not to change during a run.
type memo[V any] struct {
	mu     sync.Mutex
	values map[string]V
}

func (m *memo[V]) get(key string, computeValue func() V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, ok := m.values[key]
	if !ok {
		if m.values == nil {
			m.values = map[string]V{}
		}
		value = computeValue()
		m.values[key] = value
	}
	return value
}
