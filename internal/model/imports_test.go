package model

import (
	"go/build"
	"strings"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestImportsOnlyStandardLibrary(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	testutil.Must(t, err)
	for _, path := range pkg.Imports {
		if root, _, _ := strings.Cut(path, "/"); strings.Contains(root, ".") {
			t.Errorf("package model imports %s", path)
		}
	}
}
