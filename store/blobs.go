package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// partialPrefix is the file name prefix of a blob that is being written.
const partialPrefix = "partial-"

// SetSpillDirectory sets dir as the fallback for blobs that cannot be written to the cache, so that a full disk is not
// fatal. It must be called before the store is used.
func (s *Store) SetSpillDirectory(dir string) error {
	s.spillDir = dir
	return os.MkdirAll(dir, 0o700)
}

// PutBlob stores the content of r, and returns its SHA-256 hash.
func (s *Store) PutBlob(r io.Reader) (string, error) {
	s.hasWritten.Store(true)
	hash, err := writeBlob(s.blobDir(), r)
	if seeker, ok := r.(io.Seeker); ok && err != nil && s.spillDir != "" {
		if _, seekErr := seeker.Seek(0, io.SeekStart); seekErr == nil {
			return writeBlob(s.spillDir, r)
		}
	}
	return hash, err
}

func writeBlob(dir string, r io.Reader) (string, error) {
	tempFile, err := os.CreateTemp(dir, partialPrefix)
	if err != nil {
		return "", err
	}
	defer func() { _ = os.Remove(tempFile.Name()) }()
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(tempFile, sum), r)
	if err := errors.Join(err, tempFile.Close()); err != nil {
		return "", err
	}
	hash := hex.EncodeToString(sum.Sum(nil))
	return hash, os.Rename(tempFile.Name(), filepath.Join(dir, hash))
}

// ReadBlob copies the blob with the given hash to w. It removes a corrupt blob. After an error the caller must discard
// w.
func (s *Store) ReadBlob(hash string, w io.Writer) error {
	file, err := os.Open(s.blobPath(hash))
	if err != nil && s.spillDir != "" {
		file, err = os.Open(filepath.Join(s.spillDir, filepath.Base(hash)))
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	// Each blob is hashed once: a kernel's IR has tens of megabytes, and is read several times in a run.
	stamp := computeStamp(file.Name())
	if verifiedStamp, _ := s.verifiedBlobs.Load(hash); stamp != "" && verifiedStamp == stamp {
		_, err := io.Copy(w, file)
		return err
	}
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(w, sum), file); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != hash {
		s.warn(fmt.Sprintf("the cached file %s was damaged, and is removed", file.Name()))
		return errors.Join(errCorrupt, os.Remove(file.Name()))
	}
	s.verifiedBlobs.Store(hash, stamp)
	return nil
}

// HasBlob reports whether the blob exists and matches hash, and updates its last-use time.
func (s *Store) HasBlob(hash string) bool {
	_ = os.Chtimes(s.blobPath(hash), time.Time{}, time.Now())
	return s.ReadBlob(hash, io.Discard) == nil
}
