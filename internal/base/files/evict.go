package files

import (
	"io/fs"
	"path/filepath"
	"slices"
	"time"
)

// A CacheEntry is a unit of eviction, such as a record, a file or a directory.
type CacheEntry struct {
	Bytes    int64
	LastUsed time.Time
	// Remove deletes the entry. It returns false if the entry remains, for example because another process locks it.
	Remove func() bool
}

// An EvictionPolicy selects the entries that Evict removes.
type EvictionPolicy struct {
	// MaxBytes limits the total size of the remaining entries. A negative value selects every entry.
	MaxBytes int64
	// ExpireBefore selects each entry whose LastUsed is earlier, whatever the total size. The zero value selects none.
	ExpireBefore time.Time
	// FirstFit visits the newest entry first and keeps each entry that still fits, so that one oversized entry does not
	// evict all older ones. Without it, Evict removes the oldest entries until the total fits.
	FirstFit bool
}

// EvictEntries removes the entries that policy selects, and returns the total size of the others. It reorders entries.
//
// Evict deletes only through CacheEntry.Remove. A cache directory may contain the user's files, so the caller must list
// only entries that rbisect wrote.
func EvictEntries(entries []CacheEntry, policy EvictionPolicy) (remainingBytes int64) {
	slices.SortFunc(entries, func(a, b CacheEntry) int { return a.LastUsed.Compare(b.LastUsed) })
	if policy.FirstFit {
		slices.Reverse(entries)
	} else {
		for _, entry := range entries {
			remainingBytes += entry.Bytes
		}
	}
	for _, entry := range entries {
		if policy.FirstFit {
			remainingBytes += entry.Bytes
		}
		isSelected := remainingBytes > policy.MaxBytes || entry.LastUsed.Before(policy.ExpireBefore)
		if isSelected && entry.Remove() {
			remainingBytes -= entry.Bytes
		}
	}
	return remainingBytes
}

// MeasureSize returns the total size of the regular files under dir. It ignores errors and symbolic links.
func MeasureSize(dir string) (totalBytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				totalBytes += info.Size()
			}
		}
		return nil
	})
	return totalBytes
}
