package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/input/git"
	"github.com/rbisect/rbisect/internal/input/project"
	"github.com/rbisect/rbisect/internal/probe"
)

// keyVersion is part of every key. Increment it when a probe's outcome would change, for example after a fix to the
// parsing of compiler output. Older records then stay unused until they are pruned.
const keyVersion = 4

// A Host is the machine or cluster that executes builds.
type Host interface {
	// Fingerprint returns a digest of the host state that can affect p, except the files in its read set.
	Fingerprint(p probe.Probe) string
	// CanRun reports whether p could run on a machine whose Reads.System equals system.
	CanRun(p probe.Probe, system string) bool
}

// Keys computes cache keys. A key covers everything that can affect a build.
type Keys struct {
	project *project.Project
	host    Host
	salt    string // hashed into every key
	hostFiles
	env []string // environment of local builds, including session variables
	// untrackedStamps memoizes project.ComputeUntrackedStamp for each library path.
	untrackedStamps memo[string]
}

// NewKeys returns the keys of a project's builds on a host.
func NewKeys(p *project.Project, host Host) *Keys {
	library := ""
	if p.Library != nil {
		library = p.Library.Dir
	}
	sparseDigest := computeDigest([]byte(strings.Join(p.WorkTree.Sparse, "\x00")))
	return &Keys{
		project: p, host: host, env: slices.Sorted(slices.Values(os.Environ())),
		salt: fmt.Sprintf("%d %q %q %t %s", keyVersion, p.ReproDir, library, p.OmitsUntracked, sparseDigest),
	}
}

// computeProbeKey hashes everything that is known before p runs, except the revision, which computeOutcomeID covers,
// and the timeouts, which isValidForTimeouts checks.
func (k *Keys) computeProbeKey(p probe.Probe) string {
	p.Timeout, p.PrepareTimeout = 0, 0
	if p.Revision != "" {
		p.Revision = "any"
	}
	encoding, _ := json.Marshal(p) //nolint:errchkjson // every field is encodable
	return computeDigest(append(encoding, k.salt+k.host.Fingerprint(p)...))
}

// A readSet lists the paths that a build read or searched for.
type readSet struct {
	probe.Reads
	hostDigest func() string // returns a digest of the state of the host's paths
}

func (k *Keys) newReadSet(reads probe.Reads) *readSet {
	reads.AllTracked = reads.AllTracked || len(reads.Names) > 0
	return &readSet{
		reads, sync.OnceValue(func() string { return worker.ComputeHostDigest(reads, k.getState, k.listEntries) }),
	}
}

// computeOutcomeID returns the ID of the outcome of a build with the probe key key and the read set reads, at revision.
func (k *Keys) computeOutcomeID(key, revision string, reads *readSet) (string, error) {
	state := fmt.Appendln(nil, key, reads.hostDigest(), reads.System, reads.Volatile, reads.Unknown != "")
	state = fmt.Appendf(state, "%q\n", worker.SelectVariables(k.env, reads.Variables))
	if revision == "" {
		return computeDigest(state), nil
	} else if reads.AllTracked {
		state = append(state, revision...)
	}
	for _, name := range reads.Library {
		_, isListed := slices.BinarySearch(reads.LibraryDirs, name)
		found, err := k.describeLibraryPath(revision, name, isListed)
		if err != nil {
			return "", err
		}
		state = fmt.Appendf(state, "%q %s\n", name, found)
	}
	return computeDigest(state), nil
}

// describeLibraryPath returns the state of the library's path name at revision. A directory's entries count only if
// isListed is true.
func (k *Keys) describeLibraryPath(revision, name string, isListed bool) (string, error) {
	entry, err := k.lookUp(revision, name)
	if err != nil {
		return "", err
	} else if entry.ID != "" && !entry.IsDir() {
		return string(entry.Mode) + entry.ID, nil
	}
	children, err := k.project.Library.ListChildren(entry)
	if err != nil {
		return "", err
	}
	state := "directory"
	if len(children) == 0 {
		state, err = k.describeUntracked(name)
	}
	if isListed && err == nil {
		// The state of a listed directory includes each entry's type: directory, symbolic link or file.
		for _, child := range children {
			state += fmt.Sprintf(" %q %s", child.Name, child.Mode)
		}
		var untrackedNames []string
		untrackedNames, err = k.listUntracked(name)
		state += fmt.Sprintf(" %q", untrackedNames)
	}
	return state, err
}

func (k *Keys) lookUp(revision, name string) (git.Entry, error) {
	if name == "." {
		return git.NewRootEntry(revision), nil
	}
	return k.project.Library.LookupEntry(revision, name)
}

// describeUntracked returns the state of the path name for a revision that has no entry there.
func (k *Keys) describeUntracked(name string) (string, error) {
	checkedOut, err := k.lookUp(k.project.WorkTree.Commit, name)
	switch {
	case err != nil || k.project.OmitsUntracked || checkedOut.ID != "" && !checkedOut.IsDir():
		return "", err
	case checkedOut.IsDir(): // the directory exists only if it contains an untracked file
		if untrackedNames, err := k.listUntracked(name); len(untrackedNames) == 0 {
			return "", err
		}
	}
	path := filepath.Join(k.project.Library.Dir, name)
	return k.untrackedStamps.get(name, func() string { return project.ComputeUntrackedStamp(path) }), nil
}

// listUntracked returns the entries of the library's directory dir that are untracked, or contain untracked files.
func (k *Keys) listUntracked(dir string) (names []string, err error) {
	if k.project.OmitsUntracked {
		return nil, nil
	}
	for _, name := range k.listEntries(filepath.Join(k.project.Library.Dir, dir)) {
		child := path.Join(dir, name)
		checkedOut, err := k.lookUp(k.project.WorkTree.Commit, child)
		if err != nil {
			return nil, err
		}
		if checkedOut.ID == "" || checkedOut.IsDir() && k.project.ContainsUntracked(child) {
			names = append(names, name)
		}
	}
	return names, nil
}

// isCurrent reports whether the host paths in the read set are unchanged since this run first read their state.
func (r *readSet) isCurrent() bool {
	return r.hostDigest() == worker.ComputeHostDigest(r.Reads, worker.DescribePath, worker.ListEntries)
}

func computeDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
