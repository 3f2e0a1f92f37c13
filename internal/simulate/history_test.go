package simulate

import "testing"

func TestChangesReachOnlyDescendants(t *testing.T) {
	history := &History{Parents: [][]int{nil, {0}, {0}, {1, 2}}}
	history.Set(1, "bug", "on")
	history.MoveHeader(2, "moved.h")
	for commit, expected := range []struct {
		isOn bool
		path string
	}{{false, Header}, {true, Header}, {false, "moved.h"}, {true, "moved.h"}} {
		isOn, path := IsOn(history.RenderHeader(commit), "bug"), history.FindHeaderPath(commit)
		if isOn != expected.isOn || path != expected.path {
			t.Errorf("commit %d: got %t and %q, expected %+v", commit, isOn, path, expected)
		}
	}
}
