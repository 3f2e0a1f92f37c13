package toolchain

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/compiler/llvm"
)

// createLayout creates a directory of programs. An entry is "name", "name=content" or "name -> target".
func createLayout(t *testing.T, entries ...string) string {
	t.Helper()
	root := resolveSymlinks(t.TempDir())
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		name, content, _ := strings.Cut(name, "=")
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(strings.ReplaceAll(content, "$ROOT", root)), 0o700))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// discoverToolchains searches root/store and a PATH of directories under root. It omits the system's toolchains.
func discoverToolchains(t *testing.T, root string, path ...string) *Set {
	t.Helper()
	t.Setenv("ROCM_PATH", filepath.Join(root, "rocm"))
	t.Setenv("PATH", root+"/"+strings.Join(path, ":"+root+"/"))
	s := DiscoverToolchains([]string{filepath.Join(root, "store"), filepath.Join(root, "absent")})
	s.all = slices.DeleteFunc(s.all, func(found Toolchain) bool { return !strings.HasPrefix(found.Root, root) })
	return s
}

func joinNames(toolchains []Toolchain) string {
	var all []string
	for _, t := range toolchains {
		all = append(all, t.Name)
	}
	return strings.Join(all, " ")
}

func TestLayouts(t *testing.T) {
	for _, c := range []struct {
		entries            []string
		name, clangXX, cc1 string
	}{
		{[]string{"t/bin/clang", "t/bin/clang++", "t/lib/clang/9.0.1/include/a.h", "t/lib/clang/19/include/a.h"},
			"clang-19", "bin/clang++", "bin/clang"},
		{[]string{"t/bin/clang"}, "clang", "bin/clang", "bin/clang"},
		{[]string{"t-17.0.6/bin/llc"}, "clang-17.0.6", "", ""},
		{[]string{"t/bin/hipcc", "t/llvm/bin/clang++", "t/.info/version=5.7.1-98"},
			"rocm-5.7.1", "llvm/bin/clang++", "llvm/bin/clang++"},
		{[]string{"t/bin/amdclang++", "t/lib/llvm/bin/clang", "t/.info/version=7.0.0rc2"},
			"rocm-7.0.0rc2", "bin/amdclang++", "lib/llvm/bin/clang"},
		{[]string{"t/hip/bin/hipcc", "t/share/hip/version=HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=4\nHIP_VERSION_PATCH=43484"},
			"rocm-6.4", "", ""},
	} {
		directory, _, _ := strings.Cut(c.entries[0], "/")
		root := filepath.Join(createLayout(t, c.entries...), directory)
		actual, ok := DescribeRoot(root)
		findRelativeProgram := func(tool string) string { return strings.TrimPrefix(actual.FindProgram(tool), root+"/") }
		if !ok || actual.Name != c.name || findRelativeProgram(llvm.ClangXX) != c.clangXX ||
			findRelativeProgram(llvm.CC1) != c.cc1 ||
			slices.Contains(actual.Env, "ROCM_PATH="+root) != (actual.Family == ROCm) {
			t.Errorf("%q: got %+v, %t", c.entries, actual, ok)
		}
	}
	if actual, ok := DescribeRoot(createLayout(t, "bin/gcc", "bin/clang -> gone", "bin/llc/directory",
		".info/version=6.0")); ok {
		t.Errorf("a directory with no compiler gave %+v", actual)
	}
}

func TestDiscover(t *testing.T) {
	root := createLayout(t,
		"store/clang-19/bin/clang", "store/.partial/bin/clang", "store/notes",
		"store/new/bin/hipcc", "store/new/.info/version=7.10.0", "store/old/bin/hipcc", "store/old/.info/version=7.2.0",
		"rocm/bin/hipcc", "rocm/llvm/bin/clang", "rocm/.info/version=6.4.3",
		"llvm-9/bin/clang", "llvm-9/bin/llc", "bin/clang-9 -> ../llvm-9/bin/clang", "bin/clang -> clang-9",
		"llvm-9/lib/clang/9.0.1/include/a.h", "bin/clang-19", "bin/clang-20", "bin/llc-20", "bin/clang-format-21",
	)
	s := discoverToolchains(t, root, "bin", "rocm/llvm/bin", "rocm/bin")
	if actual := joinNames(s.ListFamily("")); actual != "clang-9 clang-19 clang-20 rocm-6.4.3 old new" {
		t.Errorf("found %s", actual)
	}
	for _, c := range [][3]string{
		{"clang-19", llvm.Clang, "store/clang-19/bin/clang"}, // takes precedence over PATH
		{"clang-9", llvm.LLC, "llvm-9/bin/llc"},
		{"clang-20", llvm.LLC, "bin/llc-20"},
		{"clang-20", llvm.Opt, ""},
	} {
		if found, _ := s.Get(c[0]); strings.TrimPrefix(found.FindProgram(c[1]), root+"/") != c[2] {
			t.Errorf("%s of %s is %q, expected %q", c[1], c[0], found.FindProgram(c[1]), c[2])
		}
	}
	for _, c := range [][3]string{
		{Clang, "clang-20", "clang-20"}, {Clang, "c++", "clang-9"}, {ROCm, "clang", "rocm-6.4.3"}, {"julia", "julia", ""},
	} {
		if actual, _ := s.FindDefault(c[0], c[1]); actual.Name != c[2] {
			t.Errorf("the default %s for %s is %q, expected %q", c[0], c[1], actual.Name, c[2])
		}
	}
}

func TestResolveName(t *testing.T) {
	root := createLayout(t, "store/clang-19/bin/clang", "link -> store/clang-19",
		"own/bin/clang", "own/lib/clang/19/include/a.h")
	s := discoverToolchains(t, root, "absent")
	for name, expected := range map[string]string{
		"clang-19": "clang-19", root + "/link": "clang-19", root + "/link/bin/clang": "clang-19",
		root + "/own": root + "/own", root + "/own/bin/clang": root + "/own",
	} {
		if actual, err := s.ResolveName(name); err != nil || actual.Name != expected {
			t.Errorf("Named(%q) = %q, %v", name, actual.Name, err)
		}
	}
	if _, err := s.ResolveName("clang-91"); !errors.Is(err, ErrMissing) ||
		!strings.Contains(hint.ExtractFromError(err), "clang-19") {
		t.Errorf("got %v, with the hint %q", err, hint.ExtractFromError(err))
	}
	if _, err := new(Set).ResolveName(root + "/absent"); !errors.Is(err, ErrMissing) ||
		hint.ExtractFromError(err) != InstallHint {
		t.Errorf("with no toolchains: %v, with the hint %q", err, hint.ExtractFromError(err))
	}
}

func TestOnlyHIPCommandsGetHIPFlags(t *testing.T) {
	const suppressedFlags = "--start-no-unused-arguments --hip --end-no-unused-arguments"
	tools := map[string]string{llvm.Clang: "wrapper", llvm.CC1: "real", llvm.Hipcc: "hipcc"}
	toolchain := Toolchain{HIPFlags: []string{"--hip"}, Tools: tools}
	for command, expected := range map[string]string{
		"clang a.c":                       "wrapper a.c",
		"clang a.hip":                     "wrapper --hip a.hip",
		"clang -nogpulib a.hip":           "wrapper " + suppressedFlags + " -nogpulib a.hip",
		"clang -nogpuinc a.hip":           "wrapper " + suppressedFlags + " -nogpuinc a.hip",
		"clang -nogpuinc -nogpulib a.hip": "wrapper -nogpuinc -nogpulib a.hip",
		"clang --rocm-path=rocm a.hip":    "wrapper --rocm-path=rocm a.hip",
		"clang -cc1 a.hip":                "real -cc1 a.hip",
		"hipcc a.hip":                     "hipcc a.hip",
	} {
		argv := strings.Fields(command)
		findRelativeProgram, args := llvm.Command{Tool: argv[0],
			Args: argv[1:]}.ResolveInvocation(toolchain.ToCompilerToolchain())
		if findRelativeProgram+" "+strings.Join(args, " ") != expected {
			t.Errorf("%s: got %s %q", command, findRelativeProgram, args)
		}
	}
}

func TestDependenciesOfWrapperScripts(t *testing.T) {
	root := createLayout(t, "outer=#!\nexec \"$ROOT/in ner\" $ROOT/absent", "in ner=#!\nCC=$ROOT/real; '$ROOT/outer'",
		"real=no script: $ROOT/other", "other")
	actual := ListDependencies(root + "/outer")
	if !slices.Equal(actual, []string{root + "/outer", root + "/in ner", root + "/real"}) {
		t.Errorf("got %q", actual)
	}
}
