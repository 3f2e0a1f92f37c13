package gpu

import (
	"strings"
	"testing"
)

// The lookup is nondeterministic for a product in two rows, and fails for a name that matches ignoredProductText.
func TestEachProductHasOneTarget(t *testing.T) {
	for prefix, table := range map[string]map[string]string{"": targetsByProduct, "Ryzen": ryzenProducts} {
		seenProducts := map[string]bool{}
		for expected, names := range table {
			for name := range strings.FieldsSeq(names) {
				if actual, _ := ResolveTarget(prefix + name); actual != expected || seenProducts[name] {
					t.Errorf("%s%s is %q, expected only %s", prefix, name, actual, expected)
				}
				seenProducts[name] = true
			}
		}
	}
}

func TestResolveTarget(t *testing.T) {
	for gpu, expected := range map[string]string{
		"MI300X": "gfx942", "AMD Instinct mi-250x": "gfx90a", "Radeon RX 7900 XTX": "gfx1100",
		"Radeon PRO W7800": "gfx1100", "RX 7800 XT": "gfx1101", "Radeon AI PRO R9700": "gfx1201",
		"Radeon Pro VII": "gfx906", " GFX90A:xnack+ ": "gfx90a:xnack+",
		"Radeon RX 7600 XT": "gfx1102", "Radeon RX 9070 GRE": "gfx1201", "MI8": "gfx803", "MI50 (32GB)": "gfx906",
		"Radeon PRO W7800 48GB": "gfx1100", "Radeon PRO W7900 Dual Slot": "gfx1100",
		"AMD Radeon 780M Graphics": "gfx1103", "AMD Radeon(TM) 890M": "gfx1150", "Radeon™ 8060S": "gfx1151",
		"Ryzen 7 7840U": "gfx1103", "Ryzen AI 9 HX PRO 370": "gfx1150", "AMD Ryzen AI Max+ 395": "gfx1151",
		"Ryzen AI 7 350": "gfx1152", "Ryzen 7600": "", "Radeon 7450": "",
		"gfx10-3-generic": "gfx10-3-generic", "sm_90a": "sm_90a", "": "", "Radeon": "", "MI9000": "", "gfx": "",
	} {
		if actual, ok := ResolveTarget(gpu); actual != expected || ok != (expected != "") {
			t.Errorf("ResolveTarget(%q) = %q, %t, expected %q", gpu, actual, ok, expected)
		}
	}
}
