package rocmtest

import (
	"os/exec"
	"testing"
)

func TestHipccLinksAProgramWithNoWarning(t *testing.T) {
	dir := t.TempDir()
	Release{
		Version: "10.0.0", HIP: "7.15.26333", LLVM: 19,
	}.CreateTheRockFiles(t).MergeFiles(Files{"t.cpp": "int main() {}"}).Write(t, dir)
	cmd := exec.Command(dir+"/bin/hipcc", "--offload-arch=gfx90a", "-nogpuinc", "t.cpp")
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin"}
	if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("%v: %s", err, out)
	}
}
