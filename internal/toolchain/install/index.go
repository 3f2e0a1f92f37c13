package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A tarballIndex is a page that lists TheRock's tarballs. Their versions, or dates for nightlies, are in the half-open
// range [from, before). A bound is "" if it is unknown.
type tarballIndex struct{ indexURL, from, before string }

// AMD has changed the location of new tarballs twice. Older tarballs remain at their original locations.
var (
	stableIndexes = []tarballIndex{
		{"https://stable.repo.amd.com/rocm/core/tarball", "10", ""},
		{"https://repo.amd.com/rocm/tarball-multi-arch", "7.9", "10"},
		{"https://repo.amd.com/rocm/tarball", "7.9", "10"},
	}
	nightlyIndexes = []tarballIndex{
		{"https://nightly.repo.amd.com/rocm/core/tarball", "20260823", ""},
		{"https://rocm.nightlies.amd.com/tarball-multi-arch", "", "20260823"},
		{"https://rocm.nightlies.amd.com/tarball", "", "20260823"},
	}
)

// parseIndexes returns the indexes in setting, a comma-separated list, or defaults if it is empty.
func parseIndexes(setting string, defaults []tarballIndex) []tarballIndex {
	var indexes []tarballIndex
	for indexURL := range strings.SplitSeq(setting, ",") {
		if indexURL = strings.TrimSpace(indexURL); indexURL != "" {
			indexes = append(indexes, tarballIndex{indexURL: strings.TrimSuffix(convertToURL(indexURL), "/")})
		}
	}
	if len(indexes) == 0 {
		return defaults
	}
	return indexes
}

// overlaps reports whether the index may list a release of span. A span without bounds is an entire release line.
func (index tarballIndex) overlaps(span Span) bool {
	return span.to == "" ||
		span.isWithinUpperBound(index.from) && (index.before == "" || toolchain.CompareVersions(span.from, index.before) < 0)
}

// readIndex returns the matches of pattern in the directory listing at indexURL. A missing page is never ErrNotFound,
// which would imply that the releases do not exist. A page with no match is also an error, because it may be a proxy's
// response or an announcement page.
func readIndex(ctx context.Context, indexURL string, pattern *regexp.Regexp) ([][]string, error) {
	page, err := readURL(ctx, indexURL+"/")
	matches := pattern.FindAllStringSubmatch(string(page), -1)
	const hintText = "if the address has moved, docs/toolchains.md names its setting"
	if status, ok := errors.AsType[statusError](err); ok {
		return nil, hint.WrapError(status, hintText)
	} else if err == nil && len(matches) == 0 {
		return nil, hint.WrapError(fmt.Errorf("%s/ lists no release", redactURL(indexURL)), hintText)
	}
	return matches, err
}

// tarballName matches bare file names, since AMD's pages list their files in JavaScript and not as links.
var tarballName = regexp.MustCompile(`therock-dist-linux-([\w-]+?)-(\d+\.\d+\.\d+(?:(?:a|rc)\d+)?)\.tar\.(?:gz|xz|zst)`)

// listTarballs merges the releases of indexes. Among the tarballs of one release, the preferred one comes first.
func (in *Installer) listTarballs(ctx context.Context, indexes []tarballIndex, span Span) ([]Release, error) {
	pages, errs := make([][][]string, len(indexes)), make([]error, len(indexes))
	var readers sync.WaitGroup
	for i, index := range indexes {
		readers.Go(func() {
			pages[i], errs[i] = readIndex(ctx, index.indexURL, tarballName)
			if !index.overlaps(span) {
				errs[i] = nil
			}
		})
	}
	readers.Wait()

	// Every tarball's compiler targets every GPU, so a single-family tarball is preferred to the larger multiarch one.
	preferredFamilies := []string{cmp.Or(in.GPUFamily, "gfx94X-dcgpu"), "multiarch"}
	byRank := make([][]Release, len(preferredFamilies)+1)
	for i, page := range pages {
		for _, match := range page {
			rank := slices.Index(preferredFamilies, match[1])
			if rank < 0 && in.GPUFamily == "" && !strings.HasSuffix(match[1], "-tests") {
				rank = len(preferredFamilies)
			}
			if rank >= 0 {
				source := tarball{in: in, archiveURL: indexes[i].indexURL + "/" + match[0]}
				byRank[rank] = append(byRank[rank], newRelease(toolchain.ROCm, match[2], source))
			}
		}
	}
	return slices.Concat(byRank...), errors.Join(errs...)
}
