package llvm

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func FuzzHeaderList(f *testing.F) {
	f.Add("/usr/include/stdio.h", `dir with space/"a"\b.h`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if strings.Contains(a+b, "\n") {
			return // clang cannot list a name that contains a newline
		}
		escapePath := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
		expected := slices.Compact([]string{min(a, b), max(a, b)})
		actual := parseHeaderList(escapePath(a) + "\n" + escapePath(b) + "\n" + escapePath(a) + "\n")
		if !slices.Equal(actual, expected) {
			t.Errorf("got %q", actual)
		}
	})
}

func FuzzModule(f *testing.F) {
	f.Add("@g = alias void (), ptr @f\ndefine internal void @f() #0 comdat {\n"+
		"  call void @\"a b\"()\n  ret void\n}\ndefine void @\"a b\"() {\n  ret void\n}\n", "f")
	f.Fuzz(func(t *testing.T, text, name string) {
		lines := bytes.Split([]byte(text), []byte("\n"))
		var fullModule, slicedModule Module
		var dump dumpReader
		for _, line := range lines {
			fullModule.ReadLine(line)
			dump.readLine(line)
		}
		var slice bytes.Buffer
		write := fullModule.NewSliceWriter(fullModule.WithHelpers(fullModule.WithCallers(name), 4), &slice)
		for _, line := range lines {
			write(line)
		}
		for line := range bytes.SplitSeq(slice.Bytes(), []byte("\n")) {
			slicedModule.ReadLine(line)
		}
		if slicedModule.Size() > fullModule.Size() || !HasSameInstructions(text, text) {
			t.Errorf("a slice of %d functions has %d", fullModule.Size(), slicedModule.Size())
		}
	})
}
