// Package project holds the inputs of a build: the repro files and the history of the library. It reads the user's
// directories and never writes to them.
package project

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/rbisect/rbisect/internal/base/files"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/input/git"
)

// A Source specifies the location of a project.
type Source struct {
	Dir   string // the repro's directory
	Files fs.FS
	Main  string // the repro's only file, or ""
	// Commands holds the user's commands, which may mention other files in the directory of Main.
	Commands string
	// Library is a path, a URL, or "" for the checkout that contains the repro.
	Library string
	// OmitsUntracked hides the library's untracked files from builds.
	OmitsUntracked bool
	// IsProject is true if the repro is a full CMake project. BuildDir is the user's build directory for it, or "".
	IsProject bool
	BuildDir  string

	CacheDir, RunDir string
	Warn             func(message string)
}

// A Project is a repro and its library.
type Project struct {
	// OriginalReproDir is the user's directory. ReproDir is the path of its copy, relative to the mirror root.
	OriginalReproDir, ReproDir string
	// Digest identifies the unmodified repro files.
	Digest string
	// SharesDirectory is true if the repro directory also contains files that are not part of the repro.
	SharesDirectory bool
	// IsRemote is true if the project was received from another machine, so its paths refer to that machine.
	IsRemote bool

	// Library is nil if the project has no library.
	Library  *git.Repo
	WorkTree git.WorkTree
	// ListUntracked returns the files of the library that git does not track. As with git bisect, they are present at
	// every revision. The first call walks the untracked directories.
	ListUntracked func() (map[string]UntrackedFile, error)
	// OmitsUntracked is true if builds get no untracked files, regardless of the content of the checkout.
	OmitsUntracked bool
	// SnapshotTime is when WorkTree was read. A tracked file that has changed since may differ from WorkTree.Commit.
	SnapshotTime time.Time

	// isLibraryProject is true if the repro directory is the library, or one of the projects in it.
	isLibraryProject bool

	// untrackedParents has each directory of the library that contains an untracked file.
	untrackedParents func() map[string]bool

	mappings []PathMapping
	mu       sync.Mutex
	repro    map[string][]File
	// receivedContents holds the content of the untracked files that were sent to a remote project. transferCount counts
	// the messages that contained files.
	receivedContents map[string][]byte
	transferCount    int
}

// Open reads the project that source specifies.
func Open(ctx context.Context, source Source) (*Project, error) {
	p := &Project{
		OriginalReproDir: files.RealPath(source.Dir), SharesDirectory: source.Main != "", repro: map[string][]File{},
	}
	p.ReproDir, p.OmitsUntracked = p.OriginalReproDir, source.OmitsUntracked
	p.ListUntracked = func() (map[string]UntrackedFile, error) { return map[string]UntrackedFile{}, nil }
	root, err := locateLibrary(ctx, source)
	if err != nil {
		return nil, err
	}
	if git.IsURL(source.Library) {
		p.ReproDir = filepath.Join(root, "rbisect-repro")
	}
	p.mappings = []PathMapping{{p.OriginalReproDir, p.ReproDir}, {source.Dir, p.ReproDir}}
	if source.BuildDir != "" && !files.ContainsPath(p.OriginalReproDir, source.BuildDir) {
		p.mappings = append(p.mappings, PathMapping{source.BuildDir, source.BuildDir})
	}
	p.isLibraryProject = root == p.OriginalReproDir || source.IsProject && root != "" &&
		git.HasProjectHistory(ctx, p.OriginalReproDir)
	p.SharesDirectory = p.SharesDirectory || p.isLibraryProject || root != "" && files.ContainsPath(p.ReproDir, root)

	// The cache and run directories may be inside the user's directories, but are not part of the project.
	isRbisectPath := func(path string) bool {
		return files.ContainsPath(files.RealPath(source.CacheDir), path) || files.ContainsPath(source.RunDir, path)
	}
	if root != "" {
		if err := p.openLibrary(ctx, root, source, isRbisectPath); err != nil {
			return nil, err
		}
	}
	files, err := readFiles(source.Files, source.Main, source.Commands, func(name string, _ bool) bool {
		path := filepath.Join(p.OriginalReproDir, name)
		inLibrary := p.Library != nil && p.SharesDirectory && files.ContainsPath(root, path)
		return isRbisectPath(path) && !isRbisectPath(p.OriginalReproDir) || inLibrary
	})
	if err != nil {
		p.Close()
		return nil, err
	}
	p.Digest = p.AddRepro(files)
	return p, nil
}

func locateLibrary(ctx context.Context, source Source) (string, error) {
	if _, err := exec.LookPath("git"); err != nil && source.Library != "" {
		return "", hint.New("a library needs git, which is not installed", "install git")
	}
	if git.IsURL(source.Library) {
		root, err := git.CloneRepository(ctx, source.Library, git.CloneCacheDir(source.CacheDir), source.Warn)
		if err != nil {
			return "", hint.WrapError(err, "check that git clone can reach the library")
		}
		return files.RealPath(root), nil
	}
	if source.Library != "" {
		root, err := git.FindRoot(ctx, source.Library)
		if err != nil {
			return "", hint.WrapError(fmt.Errorf("%s is not a git checkout: %w", source.Library, err),
				"give --library the path or URL of the library's repository")
		}
		return root, nil
	}
	dir := source.Dir
	for _, err := os.Stat(dir); err != nil && dir != "/"; _, err = os.Stat(dir) {
		dir = filepath.Dir(dir) // an archive is unpacked in memory, so its directory does not exist
	}
	// A home directory under version control is not a library.
	if root, err := git.FindRoot(ctx, dir); err == nil && root != files.RealPath(os.Getenv("HOME")) && root != "/" {
		return root, nil
	}
	return "", context.Cause(ctx)
}

func (p *Project) openLibrary(ctx context.Context, root string, source Source, isRbisectPath func(string) bool) error {
	library, err := git.Open(ctx, root, filepath.Join(source.RunDir, "objects"))
	if err != nil {
		return err
	}
	if _, err := library.ResolveRevision("HEAD"); err != nil {
		library.Close()
		if source.Library == "" {
			return context.Cause(ctx) // the repository has no commits
		}
		return err
	}
	p.Library = library
	p.mappings = append(p.mappings, PathMapping{root, root})
	if libraryPath, err := filepath.Abs(source.Library); err == nil && source.Library != "" &&
		files.RealPath(libraryPath) == root {
		p.mappings = append(p.mappings, PathMapping{libraryPath, root})
	}
	shouldSkip := func(file string) bool {
		return p.IsInReproDir(file) || isRbisectPath(filepath.Join(root, file)) && !isRbisectPath(root)
	}
	p.SnapshotTime = time.Now()
	if p.WorkTree, err = library.ReadWorkTree(shouldSkip); err != nil {
		p.Close()
		return err
	}
	if !p.OmitsUntracked {
		p.enableUntracked(source.IsProject, shouldSkip)
	}
	return nil
}

// IsLibraryProject reports whether the repro directory is the library, or one of the projects in it.
func (p *Project) IsLibraryProject() bool { return p.Library != nil && p.isLibraryProject }

// Close releases the library.
func (p *Project) Close() {
	if p.Library != nil {
		p.Library.Close()
	}
}

// IsInReproDir reports whether file, a path in the library, is in the dedicated repro directory, whose content is the
// same at every revision.
func (p *Project) IsInReproDir(file string) bool {
	return !p.SharesDirectory && files.ContainsPath(p.ReproDir, filepath.Join(p.Library.Dir, file))
}

// AddRepro stores files as a version of the repro, and returns its digest.
func (p *Project) AddRepro(files []File) string {
	digest := computeDigest(files)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.repro[digest] = files
	return digest
}

// Repro returns the version of the repro files that digest identifies.
func (p *Project) Repro(digest string) []File {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.repro[digest]
}

// ListRootFiles returns the repro files. A repro that is the library has none, so in that case it returns the sources
// and build scripts in the root directory.
func (p *Project) ListRootFiles() []File {
	if p.Library == nil || !p.isLibraryProject || len(p.Repro(p.Digest)) > 0 {
		return p.Repro(p.Digest)
	}
	shouldSkip := func(name string, isDir bool) bool { return isDir || !IsBuildInput(name) }
	files, _ := readFiles(os.DirFS(p.OriginalReproDir), "", "", shouldSkip)
	return files
}
