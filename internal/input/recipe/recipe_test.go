package recipe

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
	"github.com/rbisect/rbisect/internal/testutil"
)

var julia = []probe.Dialect{{Tool: "julia", Suffixes: []string{".jl"}}}

// detectRecipe returns the recipe for a directory of entries, each of the form "name" or "name=content".
func detectRecipe(t *testing.T, request Request, entries ...string) (Recipe, error) {
	t.Helper()
	for _, variable := range []string{"CC", "CXX", "HIPCXX"} {
		t.Setenv(variable, "")
	}
	files := fstest.MapFS{}
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, "=")
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	p, err := project.Open(t.Context(), project.Source{Dir: t.TempDir(), Files: files, Main: request.Main})
	testutil.Must(t, err)
	defer p.Close()
	return DetectRecipe(p, p.ListRootFiles(), request)
}

func formatCommands(r Recipe) string {
	var commands []string
	for _, step := range r.Steps {
		commands = append(commands, strings.Join(step.Args, " "))
	}
	return strings.Join(commands, "; ")
}

func TestDetectSelectsBuild(t *testing.T) {
	const hip = "amdclang++ -O2 -x hip -std=c++17 --offload-arch="
	for _, c := range []struct {
		request  Request
		files    []string
		expected string
	}{
		{Request{Build: "/opt/rocm/bin/hipcc -c a.hip"}, []string{"Makefile"}, "hipcc -c a.hip"},
		{Request{Build: "cc a.c && ./a.out"}, nil, "sh -c cc a.c && ./a.out"},
		{Request{Build: "go.sh fast"}, []string{"go.sh"}, "./go.sh fast"},
		{Request{Script: "./test.sh"}, []string{"test.sh", "a.c"}, "./test.sh"},
		{Request{}, []string{"Makefile", "build.sh", "a.c"}, "make --keep-going --always-make"},
		{Request{}, []string{"go.sh", "a.c"}, "./go.sh"},
		{Request{}, []string{"clean.sh", "reproduce.sh"}, "./reproduce.sh"},
		{Request{}, []string{"a.c", "b.cpp", "sub/c.c"}, "clang -O2 -c a.c; clang++ -O2 -std=c++17 -c b.cpp"},
		{Request{}, []string{"a.c", "include/a.h"}, "clang -O2 -Iinclude -c a.c"},
		{Request{Main: "a.hip.txt"}, []string{"a.hip.txt", "Makefile"}, hip + "gfx90a -c a.hip"},
		{Request{Arch: "gfx942"}, []string{"a.cpp=__global__ void f();"}, hip + "gfx942 -c a.cpp"},
		{Request{}, []string{"a.cpp=// no __global__ here"}, "clang++ -O2 -std=c++17 -c a.cpp"},
		{Request{}, []string{"a.ll"}, "llc -O2 -filetype=obj a.ll"},
		{
			Request{Arch: "gfx908:xnack+"}, []string{`a.ll=target triple = "amdgcn-amd-amdhsa"`},
			"llc -O2 -mcpu=gfx908 -filetype=obj a.ll",
		},
		{Request{Run: "./t 1"}, []string{"a.c", "b.cpp"}, "clang++ -O2 -std=c++17 a.c b.cpp -lm -o ./t; ./t 1"},
		{
			Request{Run: "./a.out"}, []string{"a.hip"},
			"amdclang++ -O2 -x hip -std=c++17 --offload-arch=gfx90a --hip-link a.hip -lm -o ./a.out; ./a.out",
		},
		{Request{Run: "./check.sh"}, []string{"a.c", "check.sh"}, "clang -O2 a.c -lm -o a.out; ./check.sh"},
		{Request{Dialects: julia}, []string{"k.jl"}, "julia k.jl"},
	} {
		actual, err := detectRecipe(t, c.request, c.files...)
		hasUserCommand := c.request.Build != "" || c.request.Script != ""
		if err != nil || formatCommands(actual) != c.expected || (actual.DetectedBuild == "") != hasUserCommand {
			t.Errorf("%q: got %q, assuming %q, %v; expected %q",
				c.files, formatCommands(actual), actual.DetectedBuild, err, c.expected)
		}
	}
}

func TestDetectErrorHasHint(t *testing.T) {
	for _, c := range []struct {
		request  Request
		files    []string
		expected string
	}{
		{Request{}, []string{"notes.md"}, "nothing to build"},
		{Request{}, []string{"a.sh", "b.sh"}, "several scripts: a.sh and b.sh"},
		{Request{Main: "k.jl"}, []string{"k.jl"}, "does not know how to build k.jl"},
		{Request{Build: "cc 'a.c"}, nil, "is not a valid shell command"},
		{Request{}, []string{databaseFile + "={}"}, "cannot unmarshal"},
		{Request{}, []string{databaseFile + "=[]"}, "has no commands"},
		{Request{}, []string{databaseFile + `=[{"file": "a.c"}]`}, "entry 1 has no usable command"},
	} {
		_, err := detectRecipe(t, c.request, c.files...)
		if hint.ExtractFromError(err) == "" || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%q: got %v", c.files, err)
		}
	}
}

func TestCMakeCompilerAndGPUTarget(t *testing.T) {
	for _, c := range []struct {
		cmakeLists, cxx string
		setsArch        bool
	}{
		{"project(a CXX)", "clang++", false},
		{"project(a CXX)\nfind_package(hip)", "hipcc", false},
		{"project(a HIP)\nfind_package(hip)", "clang++", true},
		{"set(CMAKE_HIP_ARCHITECTURES gfx906)\nenable_language(HIP)", "clang++", false},
	} {
		actual, err := detectRecipe(t, Request{Arch: "gfx942"}, "CMakeLists.txt="+c.cmakeLists, "Makefile")
		if err != nil || len(actual.Steps) != 2 || actual.Steps[0].Role != probe.Configure {
			t.Fatalf("%q: got %+v, %v", c.cmakeLists, actual, err)
		}
		configureStep := actual.Steps[0]
		setsArch := slices.Contains(configureStep.Args, "-DCMAKE_HIP_ARCHITECTURES=gfx942")
		if setsArch != c.setsArch || !slices.Contains(configureStep.Env, "CXX="+probe.WrapperDir+"/bin/"+c.cxx) {
			t.Errorf("%q: got %+v", c.cmakeLists, configureStep)
		}
	}
}

func TestCompilationDatabaseFromAnotherMachine(t *testing.T) {
	actual, err := detectRecipe(t, Request{}, "src/a.c", "b.c", databaseFile+`=[
		{"directory": "/old/r/out", "file": "../src/a.c", "command": "ccache /usr/bin/clang -c /old/r/src/a.c"},
		{"directory": "/elsewhere", "file": "/old/r/b.c", "arguments": ["clang", "-I/old/r", "-I/old/rest"]},
		{"directory": "src", "file": "a.c", "arguments": ["clang", "a.c"]}
	]`)
	step := func(dir string, args ...string) probe.Step {
		return probe.Step{Role: probe.Build, Dir: dir, Args: args, Independent: true}
	}
	expected := []probe.Step{
		step(probe.ReproDir+"/out", "clang", "-c", probe.ReproDir+"/src/a.c"),
		step(probe.ScratchDir, "clang", "-I"+probe.ReproDir, "-I/old/rest"),
		step(probe.ReproDir+"/src", "clang", "a.c"),
	}
	if err != nil || !reflect.DeepEqual(actual.Steps, expected) {
		t.Errorf("got %+v, %v", actual.Steps, err)
	}
}

func TestFindCompilers(t *testing.T) {
	for _, c := range []struct {
		build, file string
		expected    Compilers
	}{
		{"/usr/bin/clang++-16 a.cpp", "a.cpp",
			Compilers{Primary: "/usr/bin/clang++-16", LLVM: true, Tools: []string{"clang++-16"}}},
		{"opt a.ll | llc", "a.ll", Compilers{Primary: "opt", LLVM: true, OnlyLLVM: true, Tools: []string{"opt", "llc"}}},
		{"cc -o opt a.c", "a.c", Compilers{Primary: "cc", Tools: []string{"cc"}}},
		{"", "Makefile=# not clang-14\nCXX = hipcc",
			Compilers{Primary: "hipcc", LLVM: true, HIP: true, Tools: []string{"hipcc"}}},
		{"c++ a.cpp", "a.cpp=#include <hip/hip_runtime.h>", Compilers{HIP: true, Tools: []string{"c++"}}},
		{"clang -nogpuinc a.hip", "a.hip", Compilers{Primary: "clang", LLVM: true, Tools: []string{"clang"}}},
		{"/usr/bin/g++-12 -I/opt/gcc-9 a.cpp", "a.cpp", Compilers{Primary: "/usr/bin/g++-12", Tools: []string{"g++-12"}}},
		{"gcc gen.c && clang a.c", "a.c", Compilers{Primary: "clang", LLVM: true, Tools: []string{"gcc", "clang"}}},
		{"make CC=gcc", "Makefile=CC = clang", Compilers{Primary: "gcc", Tools: []string{"gcc", "clang"}}},
		{"/usr/bin/c++ g++", "Makefile=CC = clang", Compilers{Primary: "/usr/bin/c++", Tools: []string{"c++", "g++"}}},
		{"", "Makefile=ifeq ($(CC),clang)\nFLAGS = -I/usr/include/c++\nendif", Compilers{Tools: []string{"clang"}}},
		{"julia k.jl", "k.jl", Compilers{Primary: "julia", Family: "julia"}},
	} {
		actual, err := detectRecipe(t, Request{Build: c.build, Dialects: julia}, c.file)
		actual.Compilers.Programs = nil
		if err != nil || !reflect.DeepEqual(actual.Compilers, c.expected) {
			t.Errorf("%q with %q: got %+v, %v", c.build, c.file, actual.Compilers, err)
		}
	}
}

func TestClassifyFileNames(t *testing.T) {
	for name, expected := range map[string][2]bool{
		"CMakeLists.txt": {true, true}, "Makefile.txt": {true, true}, databaseFile: {true, true},
		"a.hip.txt": {false, true}, "run.sh": {false, true}, "a.h": {}, "notes.txt": {},
	} {
		if actual := [2]bool{IsBuildDefinition(name), IsBuildable(name)}; actual != expected {
			t.Errorf("%s: got %v", name, actual)
		}
	}
}
