package cmake

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestGuessUserEntriesComparesDeclarations(t *testing.T) {
	declarations := ParseDeclarations(`{"args":["DOWNLOAD","Download it","ON"],"cmd":"option"}
{"args":["NO_DEFAULT","Has no default"],"cmd":"OPTION"}
{"args":["SPELLING","Another true constant","YES"],"cmd":"option"}
{"args":["LIST","a","b","CACHE","STRING",""],"cmd":"set"}
{"args":["COUNT","6","CACHE","STRING",""],"cmd":"set"}
{"args":["COUNT","32","CACHE","STRING",""],"cmd":"set"}
{"args":["FORCED","1","CACHE","STRING",""],"cmd":"set"}
{"args":["FORCED","2","CACHE","STRING","","FORCE"],"cmd":"set"}
{"args":["OpenMP_C_FLAGS","NOTFOUND","CACHE","STRING",""],"cmd":"set"}
not JSON
`)
	cache := ParseCache(`DOWNLOAD:BOOL=OFF
NO_DEFAULT:BOOL=OFF
SPELLING:BOOL=ON
LIST:STRING=a;b
COUNT:STRING=32
FORCED:STRING=2
OpenMP_C_FLAGS:STRING=-fopenmp
Z_LIBRARY:FILEPATH=/usr/lib/libz.so
UNDECLARED_SWITCH:BOOL=OFF
//No help, variable specified on the command line.
GIVEN:PATH=/opt/x
CMAKE_PREFIX_PATH:PATH=/opt/y
`)
	var names []string
	for _, entry := range cache.GuessUserEntries(declarations) {
		names = append(names, entry.Name)
	}
	if expected := "DOWNLOAD COUNT UNDECLARED_SWITCH GIVEN CMAKE_PREFIX_PATH"; strings.Join(names, " ") != expected {
		t.Errorf("got %q, expected %s", names, expected)
	}
}

func TestFindUserEntriesComparesDefaults(t *testing.T) {
	defaultCache := ParseCache(`CMAKE_CACHEFILE_DIR:INTERNAL=/w/build
CMAKE_HOME_DIRECTORY:INTERNAL=/w/src
SAME:BOOL=ON
CHANGED:STRING=6
EMPTIED:STRING=x
DATA:PATH=/w/src/data
hip_DIR:PATH=/w/wrappers/rocm/lib/cmake/hip
`)
	userCache := ParseCache(strings.ReplaceAll(`# a comment
//A description=with a sign
CMAKE_CACHEFILE_DIR:INTERNAL=/home/p/build
CMAKE_HOME_DIRECTORY:INTERNAL=/home/p
SAME:BOOL=ON
CHANGED:STRING=a;b=c
EMPTIED:STRING=
"A:B":UNINITIALIZED='1 '
DATA:PATH=/home/p/data
DEPS:PATH=/home/p/build/_deps
hip_DIR:PATH=/opt/rocm-6.4.3/lib/cmake/hip
Z_LIBRARY:FILEPATH=Z_LIBRARY-NOTFOUND
CMAKE_AR:FILEPATH=/usr/bin/ar
CMAKE_CXX_COMPILER:FILEPATH=/usr/bin/c++
p_SOURCE_DIR:STATIC=/home/p
`, "\n", "\r\n"))
	var actual []string
	for _, entry := range userCache.FindUserEntries(nil, defaultCache) {
		actual = append(actual, entry.FormatOption())
	}
	if expected := []string{"-DCHANGED=a;b=c", "-DEMPTIED=", "-DA:B=1 "}; !slices.Equal(actual, expected) {
		t.Errorf("got %q, expected %q", actual, expected)
	}
}

func TestFilterCompilerEntriesDropsOptionsAndChecks(t *testing.T) {
	const compilerEntries = "CMAKE_AR:FILEPATH=/usr/bin/ar\nCMAKE_PLATFORM_INFO_INITIALIZED:INTERNAL=1\n"
	const projectEntries = "CMAKE_BUILD_TYPE:STRING=Debug\nFAST:BOOL=ON\nHAVE_X:INTERNAL=1\n" +
		"CMAKE_HAVE_LIBC_PTHREAD:INTERNAL=1\n"
	if actual := FilterCompilerEntries(projectEntries + compilerEntries); actual != compilerEntries {
		t.Errorf("got %q", actual)
	}
}

func TestParseDefinition(t *testing.T) {
	for text, expected := range map[string]string{
		"A=1": "-DA=1", "A:BOOL=ON": "-DA=ON", "A=": "-DA=", "A=x=y, z": "-DA=x=y, z", "-DA=1": "-DA=1", "A": "", "=1": "",
	} {
		entry, err := ParseDefinition(text)
		if (err != nil) != (expected == "") || err == nil && entry.FormatOption() != expected {
			t.Errorf("%q: got %q, %v", text, entry.FormatOption(), err)
		}
	}
}

const projectArchive = `-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.21)
set(CMAKE_C_COMPILER_FORCED ON)
project(p C)
add_library(base base.c)
add_library(parts OBJECT base.c)
add_custom_command(OUTPUT made.h COMMAND touch made.h)
add_custom_target(headers DEPENDS made.h)
add_subdirectory(top)
add_library(extra EXCLUDE_FROM_ALL base.c)
-- top/CMakeLists.txt --
add_custom_command(OUTPUT own.h COMMAND touch own.h)
add_library(top "a b.c" last.c own.h)
target_include_directories(top PRIVATE ${CMAKE_BINARY_DIR})
target_link_libraries(top base parts)
add_dependencies(top headers)
-- base.c --
-- top/a b.c --
#include "made.h"
#include "top/own.h"
-- top/last.c --
`

func runCommand(t *testing.T, dir string, args ...string) {
	t.Helper()
	testutil.RequirePrograms(t, args[0])
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
}

func TestBuildSingleObject(t *testing.T) {
	const targetDir = "top/CMakeFiles/top.dir/"
	const baseObject, objectWithSpace, lastObject = "CMakeFiles/base.dir/base.c.o", targetDir + "a_b.c.o", targetDir +
		"last.c.o"
	const partsObject = "CMakeFiles/parts.dir/base.c.o"
	for tool, generator := range map[string]string{"make": "Unix Makefiles", "ninja": "Ninja"} {
		t.Run(tool, func(t *testing.T) {
			source := t.TempDir()
			testutil.Must(t, txtar.Write(txtar.Parse([]byte(projectArchive)), source))
			runCommand(t, source, tool, "--version")
			runCommand(t, source, "cmake", "-B", "out/build/debug", "-G", generator)
			directory := FindDirectory(source)
			if directory == nil || directory.UsesNinja() != (tool == "ninja") {
				t.Fatalf("got the directory %+v", directory)
			}
			checkUnbuilt := func(targets []string, objects ...string) {
				t.Helper()
				actual, _ := directory.ListUnbuiltObjects(targets)
				if !slices.Equal(slices.Sorted(slices.Values(actual)), objects) {
					t.Errorf("unbuilt of %q: got %q, expected %q", targets, actual, objects)
				}
			}
			checkUnbuilt(nil, baseObject, partsObject, objectWithSpace, lastObject)
			checkUnbuilt([]string{"extra"}, "CMakeFiles/extra.dir/base.c.o")

			rules, _ := ReadRules(os.DirFS(directory.Dir))
			buildObject := func(withLibraries bool) {
				b := BuildRequest{Objects: []string{objectWithSpace}, Jobs: 1, RulesFile: "some", WithLibraries: withLibraries}
				args, text := rules.GenerateCommand(b)
				testutil.WriteFiles(t, directory.Dir, testutil.Files{"some": text})
				runCommand(t, directory.Dir, args...)
			}
			buildObject(false)
			checkUnbuilt(nil, baseObject, partsObject, lastObject)
			buildObject(true)
			checkUnbuilt(nil, lastObject)
			futureTime := time.Now().Add(time.Hour)
			testutil.Must(t, os.Chtimes(filepath.Join(source, "top/a b.c"), time.Time{}, futureTime))
			checkUnbuilt(nil, objectWithSpace, lastObject)
		})
	}
}

func TestFindCorrespondingObjects(t *testing.T) {
	baseline := []string{"a/x.o", "a/y.o", "b/x.o"}
	for name, test := range map[string]struct{ current, expected []string }{
		"unchanged":            {[]string{"a/x.o", "a/new.o"}, []string{"a/x.o"}},
		"moved":                {[]string{"c/x.o", "b/x.o", "a/new.o"}, []string{"c/x.o"}},
		"renamed":              {[]string{"a/new.o", "a/y.o", "b/x.o"}, []string{"a/new.o"}},
		"not compiled":         {[]string{"a/y.o", "b/x.o"}, nil},
		"the others are moved": {[]string{"c/y.o"}, nil},
	} {
		if actual := FindCorrespondingObjects([]string{"a/x.o"}, baseline, test.current); !slices.Equal(actual,
			test.expected) {
			t.Errorf("%s: got %q, expected %q", name, actual, test.expected)
		}
	}
}
