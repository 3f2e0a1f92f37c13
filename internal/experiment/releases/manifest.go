package releases

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/plugins"
)

// A Manifest is TheRock's list of the commits that a build was made from.
type Manifest struct {
	Commit     string      `json:"the_rock_commit"`
	Submodules []submodule `json:"submodules"`
}

type submodule struct {
	Name   string `json:"submodule_name"`
	URL    string `json:"submodule_url"`
	Commit string `json:"pin_sha"`
}

// ReadManifest reads the manifest of t. It returns an empty manifest if t has none.
func ReadManifest(t toolchain.Toolchain) Manifest {
	var m Manifest
	data, err := os.ReadFile(filepath.Join(t.Root, "share/therock/therock_manifest.json"))
	if err == nil && json.Unmarshal(data, &m) == nil {
		m.Submodules = append(m.Submodules, submodule{"TheRock", "https://github.com/ROCm/TheRock", m.Commit})
	}
	return m
}

// CompilerCommit returns the commit of llvm-project, or "".
func (m Manifest) CompilerCommit() string {
	for _, module := range m.Submodules {
		if strings.HasSuffix(strings.TrimSuffix(module.URL, ".git"), "/llvm-project") {
			return module.Commit
		}
	}
	return ""
}

// DiffSubmodules lists the submodules whose commits differ between m and laterManifest.
func (m Manifest) DiffSubmodules(laterManifest Manifest) []plugins.CommitRange {
	var ranges []plugins.CommitRange
	for _, to := range laterManifest.Submodules {
		i := slices.IndexFunc(m.Submodules, func(from submodule) bool { return from.Name == to.Name })
		if i >= 0 && m.Submodules[i].Commit != to.Commit && m.Submodules[i].Commit != "" && to.Commit != "" {
			from := m.Submodules[i].Commit
			ranges = append(ranges, plugins.CommitRange{Name: to.Name, URL: to.URL, From: from, To: to.Commit})
		}
	}
	return ranges
}
