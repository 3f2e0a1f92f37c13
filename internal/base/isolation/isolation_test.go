package isolation

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/testutil"
)

func TestFindOverlayRoot(t *testing.T) {
	root := files.RealPath(t.TempDir())
	for _, dir := range []string{"home/user/project", "scratch/job", "mixed/data", "mixed/source/lib"} {
		testutil.Must(t, os.MkdirAll(filepath.Join(root, dir), 0o700))
	}
	mounts := MountPoints{"/", "/proc", root + "/scratch", root + "/mixed/data"}
	for path, expected := range map[string]string{
		root + "/home/user/project/missing/file": root + "/home",
		root + "/scratch/job":                    root + "/scratch",
		root + "/mixed/source/lib":               root + "/mixed/source",
		root + "/mixed":                          "",
		root + "/mixed/missing":                  "",
		"/proc/sys":                              "",
		"/":                                      "",
		"relative":                               "",
		"":                                       "",
	} {
		if actual := mounts.FindOverlayRoot(path); actual != expected {
			t.Errorf("%q: got %q, expected %q", path, actual, expected)
		}
	}
}

func TestAllowsWrite(t *testing.T) {
	policy := Policy{Method: Namespace, Writable: []string{"/run/slot"}, Overlays: []string{"/home"}}
	for path, expected := range map[string]bool{
		"/run/slot/a": true, "/home": true, "/run/slot2": false, "/opt/a": false,
	} {
		if actual := policy.AllowsWrite(path); actual != expected {
			t.Errorf("%s: got %t", path, actual)
		}
	}
}

func TestIsServiceSocket(t *testing.T) {
	for path, expected := range map[string]bool{
		"/run/docker.sock": true, "/run/user/1000/podman/podman.sock": true, "/tmp/ssh-abc/agent.1": false,
	} {
		if actual := IsServiceSocket(path); actual != expected {
			t.Errorf("%s: got %t", path, actual)
		}
	}
}

func TestParseMethodRejectsAnUnknownName(t *testing.T) {
	for name, isValid := range map[string]bool{
		"": true, "namespace": true, "landlock": true, "none": true, "docker": false,
	} {
		if method, err := ParseMethod(name); (err == nil) != isValid || isValid && string(method) != name {
			t.Errorf("%q: got %q, %v", name, method, err)
		}
	}
}
