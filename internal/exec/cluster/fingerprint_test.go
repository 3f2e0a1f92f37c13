package cluster

import (
	"os"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
	"github.com/rbisect/rbisect/internal/toolchain"
)

func TestFingerprintIsEqualForOneReleaseInTwoDirectories(t *testing.T) {
	computeFingerprint := func(header string) string {
		root := t.TempDir()
		files := testutil.Files{"bin/clang": "compiler", "include/a.h": header}
		testutil.WriteFiles(t, root, files)
		for name := range files {
			testutil.Must(t, os.Chtimes(root+"/"+name, time.Time{}, time.Unix(1e9, 0)))
		}
		tools := map[string]string{"clang": root + "/bin/clang"}
		return fingerprintToolchain(toolchain.Toolchain{Root: root, Tools: tools}).Fingerprint
	}
	firstFingerprint, repeatedFingerprint := computeFingerprint("1"), computeFingerprint("1")
	patchedFingerprint := computeFingerprint("22")
	if firstFingerprint != repeatedFingerprint || firstFingerprint == patchedFingerprint {
		t.Errorf("two copies have %s and %s, and a patched copy has %s", firstFingerprint, repeatedFingerprint,
			patchedFingerprint)
	}
}
