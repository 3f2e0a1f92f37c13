package project

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/git"
)

// A Snapshot is the form in which a project is sent to a worker. The repro files and the git objects of the library are
// sent separately.
//
// A file that may be private is sent only after a build has read it: see [File.IsSentOnDemand]. Until then, the worker
// has an empty placeholder file.
type Snapshot struct {
	OriginalReproDir string                   `json:"ReproHome"`
	ReproDir         string                   `json:"ReproDir"`
	SharesDirectory  bool                     `json:"SharesFolder"`
	Mappings         []PathMapping            `json:"Spelt"`
	LibraryDir       string                   `json:"LibraryDir"`
	Untracked        map[string]UntrackedFile `json:"Untracked"`
	// Contents has the untracked files that a build has read.
	Contents map[string][]byte `json:"Contents"`
}

// CreateSnapshot returns the snapshot of p, with the content of the untracked files in readNames.
func (p *Project) CreateSnapshot(readNames []string) (Snapshot, error) {
	snapshot := Snapshot{
		OriginalReproDir: p.OriginalReproDir, ReproDir: p.ReproDir, SharesDirectory: p.SharesDirectory, Mappings: p.mappings,
		Contents: map[string][]byte{},
	}
	if p.Library == nil {
		return snapshot, nil
	}
	untrackedFiles, err := p.ListUntracked()
	snapshot.LibraryDir, snapshot.Untracked = p.Library.Dir, maps.Clone(untrackedFiles)
	maps.DeleteFunc(snapshot.Untracked, func(_ string, file UntrackedFile) bool {
		return file.Kind == CMakeState || file.Kind == ToolDirectory
	})
	var byteCount int64
	for _, name := range readNames {
		byteCount += untrackedFiles[name].Size
		if byteCount > MaxBytes {
			return snapshot, hint.New(fmt.Sprintf("the build reads more than %d MB of untracked files, such as %s",
				MaxBytes>>20, name), "run it on this machine, without --cluster")
		}
		content, readErr := os.ReadFile(filepath.Join(p.Library.Dir, name))
		snapshot.Contents[name], err = content, errors.Join(err, readErr)
	}
	return snapshot, errors.Join(err, p.checkLibrarySize())
}

// maxLibraryBytes limits the size of a library that is sent to a cluster, where the server and every worker store it.
const maxLibraryBytes = 4e9

func (p *Project) checkLibrarySize() error {
	size, err := p.Library.MeasureCommit(p.WorkTree.Commit)
	if err != nil || size.Bytes <= maxLibraryBytes {
		return err
	}
	return hint.New(fmt.Sprintf("the checkout's files take %s, and a cluster accepts at most %s",
		humanize.Bytes(uint64(size.Bytes)), humanize.Bytes(maxLibraryBytes)), "run it on this machine, without --cluster")
}

var errPathEscapes = errors.New("the project contains a path outside its directories")

// RestoreSnapshot returns the project that snapshot describes. library holds its git objects, or is nil.
func RestoreSnapshot(snapshot Snapshot, library *git.Repo) (*Project, error) {
	isCleanAbsolute := func(dir string) bool { return filepath.IsAbs(dir) && filepath.Clean(dir) == dir }
	if !isCleanAbsolute(snapshot.ReproDir) || snapshot.LibraryDir != "" && !isCleanAbsolute(snapshot.LibraryDir) {
		return nil, errPathEscapes
	}
	for name := range snapshot.Untracked {
		if !isSafeRelativePath(name) {
			return nil, errPathEscapes
		}
	}
	return &Project{
		OriginalReproDir: snapshot.OriginalReproDir, ReproDir: snapshot.ReproDir, SharesDirectory: snapshot.SharesDirectory,
		IsRemote: true,
		Library:  library, ListUntracked: func() (map[string]UntrackedFile, error) { return snapshot.Untracked, nil },
		mappings: snapshot.Mappings, repro: map[string][]File{}, receivedContents: map[string][]byte{},
	}, nil
}

// ReceiveRepro stores the version of the repro with this digest. A file that is Withheld keeps any content from an
// earlier call.
func (p *Project) ReceiveRepro(digest string, receivedFiles []File) error {
	if slices.ContainsFunc(receivedFiles, func(file File) bool { return !isSafeRelativePath(file.Name) }) {
		return errPathEscapes
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for index, earlier := range p.repro[digest] {
		if index < len(receivedFiles) && receivedFiles[index].Withheld && receivedFiles[index].Name == earlier.Name {
			receivedFiles[index] = earlier
		}
	}
	if p.repro[digest] != nil {
		p.transferCount++
	}
	p.repro[digest] = receivedFiles
	return nil
}

// ReceiveUntracked stores contents, which maps untracked files of the library to their data.
func (p *Project) ReceiveUntracked(contents map[string][]byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.Copy(p.receivedContents, contents)
	p.transferCount++
}

// LookUpReceived returns the content that ReceiveUntracked has stored for name.
func (p *Project) LookUpReceived(name string) (content []byte, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	content, found = p.receivedContents[name]
	return content, found
}

// TransferCount increases each time that the content of a withheld file may have been received.
func (p *Project) TransferCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.transferCount
}

func isSafeRelativePath(name string) bool {
	return fs.ValidPath(name) && name != "." && !slices.Contains(strings.Split(name, "/"), ".git")
}
