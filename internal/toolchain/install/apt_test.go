package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/rocmtest"
)

const (
	aptDist          = "dists/jammy/"
	mainIndex        = aptDist + "main/binary-amd64/Packages"
	hipccPackagePath = "pool/proprietary/h/hipcc6.2.0/hipcc6.2.0_6.2.0-43~22.04_amd64.deb"
)

var smallPackages = map[string]rocmtest.Files{
	"rocm-llvm": {
		"lib/llvm/bin/clang": "compiler", "lib/llvm/bin/amdllvm": "launcher", "share/doc/manual": "x", "../../etc/x": "x",
		"lib/llvm/bin/amdclang++": rocmtest.Link + "amdllvm",
	},
	"rocm-llvm-dev":     {"lib/llvm/bin/llvm-reduce": "reducer", "lib/llvm/lib/libLLVMCore.a": "x"},
	"rocm-llvm-asan":    {"lib/llvm/bin/clang": "another"},
	"rocm-device-libs":  {"lib/llvm/lib/clang/18/lib/amdgcn/bitcode/ocml.bc": "bitcode"},
	"proprietary/hipcc": {"bin/hipcc": rocmtest.Link + "/opt/rocm-6.2.0/lib/llvm/bin/clang"},
	"rocblas":           {"lib/librocblas.so": "x"},
}

// A repository is the apt repository of ROCm 6.2.0, which a test corrupts before it is served.
type repository struct {
	files rocmtest.Files
	key   string
	// staleFiles is an earlier version of the repository, signed with the same key. foreign is signed with another key.
	staleFiles, otherKeyFiles rocmtest.Files
}

func (s *server) installROCm(t *testing.T, corruptRepository func(*repository)) error {
	t.Helper()
	key, publicKey := rocmtest.NewKey(t)
	otherKey, _ := rocmtest.NewKey(t)
	r := repository{
		files: rocmtest.NewAptRepository(t, key, "6.2.0", smallPackages), key: publicKey,
		staleFiles:    rocmtest.NewAptRepository(t, key, "6.2.0", map[string]rocmtest.Files{"rocm-llvm": {}}),
		otherKeyFiles: rocmtest.NewAptRepository(t, otherKey, "6.2.0", smallPackages),
	}
	corruptRepository(&r)
	s.addFile("/key", []byte(r.key))
	for name, content := range r.files {
		s.addFile("/apt/6.2/"+name, []byte(content))
	}
	release, err := s.in.FindRelease(t.Context(), "rocm-6.2")
	if err == nil {
		_, err = s.in.InstallToolchain(t.Context(), release.Name, release.Source, toolchain.Record{})
	}
	return err
}

func (r *repository) copyFiles(sourceFiles rocmtest.Files, names ...string) {
	for _, name := range names {
		r.files[aptDist+name] = sourceFiles[aptDist+name]
	}
}

func TestAptInstallsOnlyRequiredFiles(t *testing.T) {
	s := newServer(t)
	testutil.Must(t, s.installROCm(t, func(*repository) {}))
	for name, expected := range map[string]string{
		"bin/hipcc": "compiler", "llvm/bin/clang": "compiler", "bin/amdclang++": "launcher",
		"llvm/bin/llvm-reduce": "reducer", "amdgcn/bitcode/ocml.bc": "bitcode",
		"lib/librocblas.so": "", "lib/llvm/lib/libLLVMCore.a": "", "share/doc/manual": "", "etc/x": "",
	} {
		if actual, _ := os.ReadFile(filepath.Join(s.in.Dir, "rocm-6.2.0", name)); string(actual) != expected {
			t.Errorf("%s contains %q", name, actual)
		}
	}
}

func TestAptAcceptsEitherValidSignature(t *testing.T) {
	for name, corruptRepository := range map[string]func(*repository){
		"no InRelease":      func(r *repository) { delete(r.files, aptDist+"InRelease") },
		"stale InRelease":   func(r *repository) { r.copyFiles(r.staleFiles, "InRelease") },
		"foreign InRelease": func(r *repository) { r.copyFiles(r.otherKeyFiles, "InRelease") },
		"no Release":        func(r *repository) { delete(r.files, aptDist+"Release") },
		"stale Release":     func(r *repository) { r.copyFiles(r.staleFiles, "Release", "Release.gpg") },
		"stale Packages.gz": func(r *repository) { r.files[mainIndex+".gz"] = r.staleFiles[mainIndex+".gz"] },
		"only Packages.gz":  func(r *repository) { delete(r.files, mainIndex) },
	} {
		s := newServer(t)
		err := s.installROCm(t, corruptRepository)
		actual, _ := os.ReadFile(filepath.Join(s.in.Dir, "rocm-6.2.0/bin/hipcc"))
		if err != nil || string(actual) != "compiler" {
			t.Errorf("%s: got %q, %v", name, actual, err)
		}
	}
}

func TestAptRejectsUnsignedFiles(t *testing.T) {
	for i, c := range []struct {
		message           string
		corruptRepository func(*repository)
	}{
		{"is not valid", func(r *repository) { r.files = r.otherKeyFiles }},
		{"is not valid", func(r *repository) { r.files[aptDist+"InRelease"] = ""; delete(r.files, aptDist+"Release.gpg") }},
		{"not the key that was expected", func(r *repository) { r.key = "<html>" }},
		{"not the index that was signed", func(r *repository) {
			r.copyFiles(r.staleFiles, "InRelease", "Release", "Release.gpg")
		}},
		{"not the index that was signed", func(r *repository) { r.copyFiles(r.staleFiles, "InRelease", "Release.gpg") }},
		{"has the SHA-256", func(r *repository) { r.files[hipccPackagePath] = rocmtest.Files{}.CreateDeb(t) }},
	} {
		s := newServer(t)
		if err := s.installROCm(t, c.corruptRepository); !strings.Contains(fmt.Sprint(err), c.message) ||
			s.listInstalled() != "" {
			t.Errorf("case %d: got %v, expected %q", i, err, c.message)
		}
	}
}
