package llvm

import (
	"strings"
	"testing"
)

func TestTripleSpecifiesGPU(t *testing.T) {
	for prefix, arch := range map[string]string{
		"amdgpu9.0a-": "gfx90a", "amdgpu9.42-": "gfx942", "amdgpu11.00-": "gfx1100",
		"amdgpu9-": "gfx9-generic", "amdgpu10.3-": "gfx10-3-generic",
	} {
		triple := prefix + "amd-amdhsa"
		process := NewProcess("clang", []string{"-cc1", "-triple", triple, "-emit-obj", "a.hip"})
		ir := []byte(`target triple = "` + triple + `"`)
		if process.Target != arch || ParseIRArch(ir) != arch || ParseIRArch(retargetIR(ir, "gfx1201")) != "gfx1201" ||
			formatTriplePrefix(arch) != prefix {
			t.Errorf("%s: got %s, %s and %s", triple, process.Target, ParseIRArch(ir), formatTriplePrefix(arch))
		}
	}
}

func TestProcessTarget(t *testing.T) {
	for line, expected := range map[string]string{
		"clang -cc1 -triple amdgpu9-amd-amdhsa -target-cpu gfx906 a.hip":                 "gfx906",
		"clang -cc1 -triple x86_64-pc-linux-gnu -aux-triple amdgpu9.0a-amd-amdhsa a.hip": "host",
		"ld.lld -plugin-opt=mcpu=gfx942 a.o -o a.out":                                    "gfx942",
		"ld.lld a.o -o /tmp/a-e731e6.hipfb.amdgpu9.0a.gfx90a:xnack--c6c85c.img":          "gfx90a",
		"ld.lld a.o -o gfx90a.img":                                                       "host",
	} {
		if tokens := strings.Fields(line); NewProcess(tokens[0], tokens[1:]).Target != expected {
			t.Errorf("%s: got %s, expected %s", line, NewProcess(tokens[0], tokens[1:]).Target, expected)
		}
	}
}
