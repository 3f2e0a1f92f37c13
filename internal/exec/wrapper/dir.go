package wrapper

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rbisect/rbisect/internal/base/proc"
	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Dir is a directory of compiler wrappers, laid out like a toolchain, for one build at a time.
type Dir string

// Bin returns the directory to prepend to PATH.
func (d Dir) Bin() string { return filepath.Join(string(d), "bin") }

// ConfigFile is the file that each compiler wrapper reads when it starts.
func (d Dir) ConfigFile() string { return filepath.Join(string(d), "config.json") }

// RecordsDir returns the only directory that compiler wrappers write to.
func (d Dir) RecordsDir() string { return filepath.Join(string(d), "records") }

// InstallWrappers creates wrappers for the standard compiler names, and for names.
func (d Dir) InstallWrappers(names []string) error {
	executablePath, err := proc.FindExecutable()
	if err != nil {
		return err
	}
	script := fmt.Sprintf("#!/bin/sh\nexec %s \"$0\" \"$@\"\n",
		shell.JoinArgs([]string{executablePath, wrapperArg, string(d)}))
	if err := os.MkdirAll(d.Bin(), 0o700); err != nil {
		return err
	}
	if err := proc.WriteFile(filepath.Join(d.Bin(), AnyProgram), []byte(script), 0o700); err != nil {
		return err
	}
	// sccache's server runs outside the trial, where it would compile the user's files and overwrite their objects.
	if _, err := exec.LookPath("sccache"); err == nil {
		bypassScript := "#!/bin/sh\ncase $1 in -* | '') ;; *) exec \"$@\" ;; esac\n"
		if err := proc.WriteFile(filepath.Join(d.Bin(), "sccache"), []byte(bypassScript), 0o700); err != nil {
			return err
		}
	}
	for _, name := range append(family.ListPrograms(), names...) {
		if err := os.Symlink(AnyProgram, filepath.Join(d.Bin(), name)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return nil
}

// Has reports whether d contains a compiler wrapper called name.
func (d Dir) Has(name string) bool {
	_, err := os.Lstat(filepath.Join(d.Bin(), name))
	return err == nil
}

// LinkToolchainFiles links the files of t that CMake's HIP packages expect relative to a compiler.
func (d Dir) LinkToolchainFiles(t toolchain.Toolchain) error {
	lib := filepath.Join(string(d), "lib")
	hipLang := filepath.Join(lib, "cmake/hip-lang")
	if err := errors.Join(os.RemoveAll(lib), os.MkdirAll(hipLang, 0o700)); err != nil {
		return err
	}
	if resourceDir := t.ResourceDir(); resourceDir != "" {
		if err := os.Symlink(resourceDir, filepath.Join(lib, "clang")); err != nil {
			return err
		}
	}
	if t.HIPLangDir == "" {
		return nil
	}
	forwardingConfig := fmt.Appendf(nil, "include([==[%s/hip-lang-config.cmake]==])\n", t.HIPLangDir)
	return os.WriteFile(filepath.Join(hipLang, "hip-lang-config.cmake"), forwardingConfig, 0o600)
}

// BeginStep configures the wrappers for a step that runs in env, and removes the records of the previous step.
func (d Dir) BeginStep(config Config, env []string) error {
	for _, entry := range env {
		config.Env = append(config.Env, hashEntry(entry))
	}
	data, err := json.Marshal(config)
	err = errors.Join(err, os.RemoveAll(d.RecordsDir()), os.Mkdir(d.RecordsDir(), 0o700))
	return errors.Join(err, os.WriteFile(d.ConfigFile(), data, 0o600))
}

func hashEntry(entry string) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(entry))
	return sum.Sum64()
}

// A Record is a job, with the details that only the worker needs. Its paths contain no placeholders.
type Record struct {
	probe.Job
	Headers []string // header paths as the compiler reports them
	Program string
	PID     int // process ID of the compiler wrapper
	// Read is set by the worker to the files that the trace shows the compiler read.
	Read []string `json:"-"`
}

func (d Dir) usedFile() string { return filepath.Join(d.RecordsDir(), "used") }

// UsedToolchain reports whether the step ran any tool of the toolchain, even one that leaves no record.
func (d Dir) UsedToolchain() bool {
	_, err := os.Lstat(d.usedFile())
	return err == nil
}

// CollectRecords returns the jobs of the step, ordered by start time.
func (d Dir) CollectRecords() ([]Record, error) {
	const maxRecordSize = 64 << 20
	entries, err := os.ReadDir(d.RecordsDir())
	var records []Record
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || filepath.Ext(entry.Name()) != ".json" || !info.Mode().IsRegular() || info.Size() > maxRecordSize {
			continue
		}
		var record Record
		data, err := os.ReadFile(filepath.Join(d.RecordsDir(), entry.Name()))
		if err := errors.Join(err, json.Unmarshal(data, &record)); err != nil {
			return nil, fmt.Errorf("%w: a compiler's record is truncated: %w", probe.ErrExhausted, err)
		}
		records = append(records, record)
	}
	return records, err
}
