package gpu

import (
	"strings"
	"testing"
)

func TestFindCompatibleDevices(t *testing.T) {
	for _, c := range []struct{ devices, targets, expected string }{
		{"gfx90a gfx1100", "gfx90a:xnack+", "gfx90a"},
		{"gfx1031", "gfx1030", ""},
		{"gfx906 gfx908 gfx90a gfx90c gfx942", "gfx9-generic:xnack-", "gfx906 gfx90c"},
		{"gfx90a gfx942 gfx950", "gfx9-4-generic", "gfx942 gfx950"},
		{"gfx1012 gfx1036", "gfx10-1-generic", "gfx1012"},
		{"gfx1012 gfx1036", "gfx10-3-generic", "gfx1036"},
		{"gfx1103 gfx1151 gfx1170 gfx1200", "gfx11-generic", "gfx1103 gfx1151"},
		{"gfx1201 gfx1250", "gfx12-generic", "gfx1201"},
		{"gfx1201 gfx1250", "gfx12-5-generic", "gfx1250"},
		{"gfx1310", "gfx13-generic", "gfx1310"},
		{"gfx1100 gfx942", "amdgcnspirv gfx942", "gfx942 gfx1100"},
		{"", "amdgcnspirv", ""},
		{"wsl gfx1100", "gfx1100", "gfx1100 wsl"},
		{"wsl", "gfx11-generic", "wsl"},
		{"wsl", "sm_90", ""},
	} {
		actual := strings.Join(FindCompatibleDevices(strings.Fields(c.devices), strings.Fields(c.targets)), " ")
		if actual != c.expected {
			t.Errorf("%+v gives %q", c, actual)
		}
	}
}
