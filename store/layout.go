package store

import "path/filepath"

// A layout locates the files of the cache directory dir.
type layout struct{ dir string }

// inUsePath returns the path of a marker file that exists from the first Open to the last Close.
func (l layout) inUsePath() string { return filepath.Join(l.dir, "in-use") }

func (l layout) blobDir() string { return filepath.Join(l.dir, "blobs") }

func (l layout) blobPath(hash string) string { return filepath.Join(l.blobDir(), filepath.Base(hash)) }

func (l layout) databasePath() string { return filepath.Join(l.dir, "cache.db") }

func (l layout) lockPath() string { return filepath.Join(l.dir, "lock") }

func (l layout) sizePath() string { return filepath.Join(l.dir, "size") }

func (l layout) stampPath() string { return filepath.Join(l.dir, "stamp") }
