package files

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rbisect/rbisect/internal/testutil"
)

func TestEvict(t *testing.T) {
	for name, test := range map[string]struct {
		policy          EvictionPolicy
		lockedNames     string
		expectedRemoved string
		expectedBytes   int64
	}{
		"total equals the limit":    {EvictionPolicy{MaxBytes: 13}, "", "", 13},
		"oldest entry first":        {EvictionPolicy{MaxBytes: 12}, "", "a", 12},
		"locked entry":              {EvictionPolicy{MaxBytes: 12}, "a", "b", 11},
		"all entries locked":        {EvictionPolicy{}, "abcd", "", 13},
		"oversized entry":           {EvictionPolicy{MaxBytes: 5}, "", "abc", 0},
		"negative limit":            {EvictionPolicy{MaxBytes: -1}, "", "abcd", 0},
		"expired entry":             {EvictionPolicy{MaxBytes: 99, ExpireBefore: time.Unix(2, 0)}, "", "a", 12},
		"first fit, oversized":      {EvictionPolicy{MaxBytes: 5, FirstFit: true}, "", "c", 3},
		"first fit, locked":         {EvictionPolicy{MaxBytes: 5, FirstFit: true}, "c", "ba", 10},
		"first fit, expired":        {EvictionPolicy{99, time.Unix(3, 0), true}, "", "ba", 10},
		"first fit, expired locked": {EvictionPolicy{99, time.Unix(3, 0), true}, "a", "b", 11},
	} {
		t.Run(name, func(t *testing.T) {
			removedNames := ""
			newEntry := func(name string, size, lastUsed int64) CacheEntry {
				return CacheEntry{Bytes: size, LastUsed: time.Unix(lastUsed, 0), Remove: func() bool {
					if strings.Contains(test.lockedNames, name) {
						return false
					}
					removedNames += name
					return true
				}}
			}
			entries := []CacheEntry{newEntry("b", 2, 2), newEntry("d", 0, 4), newEntry("a", 1, 1), newEntry("c", 10, 3)}
			testutil.CheckEqual(t, EvictEntries(entries, test.policy), test.expectedBytes)
			testutil.CheckEqual(t, removedNames, test.expectedRemoved)
		})
	}
}

func TestMeasureSize(t *testing.T) {
	dir := t.TempDir()
	testutil.WriteFiles(t, dir, testutil.Files{"a": "12", "nested/b": "345"})
	testutil.Must(t, os.Symlink("nested", dir+"/link"))
	for path, expected := range map[string]int64{dir: 5, dir + "/nested": 3, dir + "/missing": 0} {
		testutil.CheckEqual(t, MeasureSize(path), expected)
	}
}
