package toolchain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/gcc"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// RecordFile is the metadata file of a toolchain that rbisect has installed. RecordFormat is its format version.
const (
	RecordFile   = "rbisect-toolchain.json"
	RecordFormat = 1
)

// A Record stores an installed toolchain's source, and the paths and environment variables that it needs.
type Record struct {
	Format  int    `json:"format"`
	Source  string `json:"source"`
	Version string `json:"version,omitempty"`
	// Root is the toolchain's directory, if it differs from the record's. Path lists additional program directories.
	Root string   `json:"root,omitempty"`
	Path []string `json:"path,omitempty"`
	Env  []string `json:"env,omitempty"`
	// Bytes is the size on disk. Automatic is set if a run fetched the toolchain, which makes it evictable.
	Bytes     int64 `json:"bytes"`
	Automatic bool  `json:"automatic,omitempty"`
}

// ReadRecord reads the RecordFile in dir.
func ReadRecord(dir string) (Record, error) {
	var record Record
	data, err := os.ReadFile(filepath.Join(dir, RecordFile))
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err == nil && record.Format > RecordFormat {
		err = fmt.Errorf("%s was installed by a newer rbisect", dir)
	}
	return record, err
}

// DescribeInstallation describes the toolchain in dir, or the one that dir's record refers to. Its Name is the base
// name of dir.
func DescribeInstallation(dir string) (Toolchain, bool) {
	record, _ := ReadRecord(dir)
	t, ok := record.DescribeToolchain(dir)
	t.Name = filepath.Base(dir)
	return t, ok
}

// DescribeToolchain returns the toolchain that r describes. dir is the record's directory.
func (r Record) DescribeToolchain(dir string) (Toolchain, bool) {
	t, _ := DescribeRoot(cmp.Or(r.Root, dir))
	// Spack installs each ROCm component in a separate directory, and only the environment combines them.
	for _, bin := range r.Path {
		component, ok := DescribeRoot(filepath.Dir(bin))
		if ok && len(t.Tools) == 0 && component.Family != GCC {
			t.Root, t.Version = component.Root, component.Version
		}
		if ok && component.Family == ROCm && t.Family != ROCm {
			t.Family, t.Version = ROCm, cmp.Or(component.Version, t.Version)
		}
		for tool, program := range component.Tools {
			if component.Family != GCC { // a ROCm or clang module often also loads a gcc
				t.Tools[tool] = cmp.Or(t.Tools[tool], program)
			}
		}
		if !slices.Contains(t.BinDirs, bin) {
			t.BinDirs = append(t.BinDirs, bin)
		}
	}
	for _, bin := range r.Path {
		if component, ok := describeGCCRoot(filepath.Dir(bin)); ok && len(t.Tools) == 0 {
			t.Family, t.Root, t.Version, t.Tools = GCC, component.Root, component.Version, component.Tools
		}
	}
	t.Env, t.SetupEnv, t.Version = append(t.Env, r.Env...), r.Env, cmp.Or(r.Version, t.Version)
	compilers := []string{llvm.Clang, llvm.ClangXX, llvm.Hipcc, llvm.LLC, llvm.Opt, gcc.GCC}
	return t, slices.ContainsFunc(compilers, func(tool string) bool { return t.Tools[tool] != "" })
}

// ListReferencedDirs lists BinDirs and the absolute paths in the values of Env.
func (t Toolchain) ListReferencedDirs() []string {
	dirs := slices.Clone(t.BinDirs)
	for _, entry := range t.Env {
		_, value, _ := strings.Cut(entry, "=")
		dirs = append(dirs, filepath.SplitList(value)...)
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}
