package releases

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/install"
)

// ErrFetchFailed indicates that a release could not be fetched, which makes it untestable.
var ErrFetchFailed = errors.New("it could not be fetched")

func (s *Selection) isInstalled(r install.Release) bool {
	_, isKnown := s.Toolchains.Get(r.Name)
	return isKnown && (r.Source == nil || s.Installer.Has(r.Name))
}

// AcquireToolchain installs the named toolchain if necessary, and prevents its eviction until unlock is called.
func (s *Selection) AcquireToolchain(ctx context.Context, name string) (unlock func(), err error) {
	for _, r := range slices.Concat(s.Ranges...) {
		if r.Name == name && r.Source != nil {
			return s.fetchRelease(ctx, r)
		}
	}
	if _, isKnown := s.Toolchains.Get(name); !isKnown {
		return nil, fmt.Errorf("there is no toolchain %q", name)
	}
	return func() {}, nil
}

func (s *Selection) fetchRelease(ctx context.Context, r install.Release) (unlock func(), err error) {
	// Another run may evict the release between its download and the lock.
	for {
		if !s.Installer.Has(r.Name) {
			if err := s.downloadRelease(ctx, r); ctx.Err() != nil {
				return nil, context.Cause(ctx)
			} else if err != nil {
				return nil, fmt.Errorf("%w: %s", ErrFetchFailed, english.ExtractFirstLine(err.Error()))
			}
		}
		if unlock, err = s.Installer.AcquireToolchain(ctx, r.Name); err != nil {
			return nil, err
		}
		if t, ok := toolchain.DescribeInstallation(filepath.Join(s.Installer.Dir, r.Name)); ok {
			s.Toolchains.Add(t)
			return unlock, nil
		}
		unlock()
		if s.Installer.Has(r.Name) {
			return nil, fmt.Errorf("%w: it has no compiler", ErrFetchFailed)
		}
	}
}

func (s *Selection) downloadRelease(ctx context.Context, r install.Release) error {
	s.confirmOnce.Do(func() {
		s.downloadsAllowed = s.Confirm(s.formatPrompt(ctx, r))
		if !s.downloadsAllowed {
			s.log.AddNote("Only installed toolchains were tried. Add --yes to download the others that the search needs.")
		}
	})
	if !s.downloadsAllowed {
		return errors.New("downloads were not allowed")
	}
	_, err := s.Installer.InstallToolchain(ctx, r.Name, r.Source, toolchain.Record{Version: r.Version, Automatic: true})
	return err
}

// formatPrompt returns the confirmation prompt, which estimates how much a search of Ranges may download.
func (s *Selection) formatPrompt(ctx context.Context, firstRelease install.Release) string {
	var missingReleases []install.Release
	downloadCount := 0
	for _, releases := range s.Ranges {
		uninstalledReleases := slices.DeleteFunc(slices.Clone(releases), s.isInstalled)
		missingReleases = append(missingReleases, uninstalledReleases...)
		downloadCount += min(len(uninstalledReleases), bits.Len(uint(len(releases)-1))+2)
	}
	prompt := fmt.Sprintf("The search may download about %d of the %s not installed",
		downloadCount, english.FormatCount(len(missingReleases), "release"))
	if releaseBytes := estimateSize(ctx, firstRelease, missingReleases); releaseBytes > 0 {
		prompt += fmt.Sprintf(", about %s each and %s in all",
			humanize.Bytes(releaseBytes), humanize.Bytes(releaseBytes*uint64(downloadCount)))
	}
	return prompt + ", into " + s.Installer.Dir + "."
}

// estimateSize returns the download size of firstRelease or of one of maxOthers missing releases, or 0. A
// release without a compiler has no size.
func estimateSize(ctx context.Context, firstRelease install.Release, missingReleases []install.Release) uint64 {
	const maxOthers = 2
	otherReleases := slices.DeleteFunc(slices.Clone(missingReleases), func(r install.Release) bool {
		return r.Name == firstRelease.Name || r.Source == nil
	})
	for _, r := range append([]install.Release{firstRelease}, otherReleases[:min(maxOthers, len(otherReleases))]...) {
		if size, _ := r.Source.Size(ctx); size > 0 {
			return uint64(size)
		}
	}
	return 0
}
