// Package releases selects a run's toolchains: the baseline candidates, and the toolchains to compare. It fetches the
// releases of a range on demand.
package releases

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/hint"
	"github.com/rbisect/rbisect/internal/experiment/runlog"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/internal/toolchain/install"
)

// Config holds the installed toolchains, and the installer that downloads other releases.
type Config struct {
	Toolchains *toolchain.Set
	// Installer, if set, fetches the releases of ranges once Confirm has returned true.
	Installer *install.Installer
	Confirm   func(prompt string) bool
}

// A Selection is the toolchains that one run may use.
type Selection struct {
	Config
	// Ranges lists the releases of each range in --toolchains.
	Ranges []Range
	// Fix names the toolchain that is expected to fix the repro. It is always compared, and is never the baseline.
	Fix string

	requestedNames []string // the values of --toolchains
	log            *runlog.Log

	confirmOnce      sync.Once
	downloadsAllowed bool     // the result of Confirm
	unlockFuncs      []func() // one for each release that was fetched as a baseline
}

// A Range lists releases, oldest first. A release that rbisect did not install has a nil Source.
type Range []install.Release

// New returns the selection for requestedNames, the values of --toolchains. Ranges is empty until ResolveRanges.
func New(config Config, requestedNames []string, log *runlog.Log) *Selection {
	return &Selection{Config: config, requestedNames: requestedNames, log: log}
}

// Close allows other runs to evict the releases that IterateBaselines has fetched.
func (s *Selection) Close() {
	for _, unlock := range s.unlockFuncs {
		unlock()
	}
}

// ResolveRanges checks the names of --toolchains, and lists the releases of each range among them.
func (s *Selection) ResolveRanges(ctx context.Context) error {
	if _, err := s.listRequested(); err != nil {
		return err
	}
	for _, argument := range s.requestedNames {
		if install.IsSpan(argument) {
			releases, err := s.resolveRange(ctx, argument)
			if err != nil {
				return err
			}
			s.Ranges = append(s.Ranges, releases)
		}
	}
	return nil
}

func (s *Selection) resolveRange(ctx context.Context, argument string) (Range, error) {
	span, err := install.ParseSpan(argument)
	if err != nil {
		return nil, err
	}
	releases, err := s.listReleases(ctx, span)
	releases = slices.DeleteFunc(releases, func(r install.Release) bool { return span.Key(r.Family, r.Version) == "" })
	slices.SortStableFunc(releases, func(a, b install.Release) int {
		return toolchain.CompareVersions(span.Key(a.Family, a.Version), span.Key(b.Family, b.Version))
	})
	if len(releases) == 0 {
		return nil, cmp.Or(err, hint.New("there is no release in "+argument,
			"rbisect toolchain list --available shows the releases"))
	} else if err != nil {
		s.log.WarnAndNote(fmt.Sprintf("%s may lack releases, since a list of them could not be read: %s",
			argument, english.ExtractFirstLine(err.Error())))
	}
	return releases, nil
}

// listReleases returns the installed toolchains and the downloadable releases of span. With an error, the list may be
// incomplete.
func (s *Selection) listReleases(ctx context.Context, span install.Span) (Range, error) {
	var releases Range
	for _, t := range s.Toolchains.ListFamily("") {
		releases = append(releases, install.Release{Name: t.Name, Family: t.Family, Version: t.Version})
	}
	if s.Installer == nil {
		return releases, nil
	}
	availableReleases, err := s.Installer.ListSpanReleases(ctx, span)
	for _, r := range availableReleases {
		if i := slices.IndexFunc(releases,
			func(existingRelease install.Release) bool { return existingRelease.Name == r.Name }); i < 0 {
			releases = append(releases, r)
		} else if s.Installer.Has(r.Name) {
			releases[i] = r // keep Source, because another run may evict the release
		}
	}
	return releases, err
}

// listRequested returns the installed toolchains of --toolchains, oldest first. A family name expands to its members.
func (s *Selection) listRequested() ([]toolchain.Toolchain, error) {
	var namedToolchains []toolchain.Toolchain
	for _, r := range slices.Concat(s.Ranges...) {
		if t, ok := s.Toolchains.Get(r.Name); ok && s.isInstalled(r) {
			namedToolchains = append(namedToolchains, t)
		}
	}
	for _, name := range s.requestedNames {
		if install.IsSpan(name) {
			continue
		}
		if _, isToolchain := s.Toolchains.Get(name); !isToolchain && len(s.Toolchains.ListFamily(name)) > 0 {
			namedToolchains = append(namedToolchains, s.Toolchains.ListFamily(name)...)
			continue
		}
		t, err := s.Toolchains.ResolveName(name)
		if err != nil {
			return nil, err
		}
		namedToolchains = append(namedToolchains, t)
	}
	return sortUnique(namedToolchains), nil
}

func sortUnique(toolchains []toolchain.Toolchain) []toolchain.Toolchain {
	slices.SortFunc(toolchains, toolchain.Compare)
	return slices.CompactFunc(toolchains, func(a, b toolchain.Toolchain) bool { return a.Name == b.Name })
}

// ListInstalled returns baseline and the installed toolchains to compare with it, oldest first.
func (s *Selection) ListInstalled(baseline toolchain.Toolchain) []toolchain.Toolchain {
	comparedToolchains, _ := s.listRequested() // ResolveRanges has validated the toolchain names
	if len(s.requestedNames) == 0 {
		comparedToolchains = s.Toolchains.ListFamily(baseline.Family)
	}
	// One installation is compared once, unless the user specified it twice.
	keptToolchains := []toolchain.Toolchain{baseline}
	for _, name := range append([]string{s.Fix}, s.requestedNames...) {
		if t, ok := s.Toolchains.Get(name); ok {
			keptToolchains = append(keptToolchains, t)
		}
	}
	return sortUnique(toolchain.RemoveDuplicates(append(comparedToolchains, keptToolchains...), keptToolchains...))
}

// ListAll returns the result of ListInstalled and the releases of Ranges, oldest first.
func (s *Selection) ListAll(baseline toolchain.Toolchain) []toolchain.Toolchain {
	all := s.ListInstalled(baseline)
	for _, r := range slices.Concat(s.Ranges...) {
		if i := slices.IndexFunc(all, func(t toolchain.Toolchain) bool { return t.Name == r.Name }); i >= 0 {
			all[i].Family, all[i].Version = r.Family, r.Version
		} else if t, isKnown := s.Toolchains.Get(r.Name); !isKnown || !slices.ContainsFunc(all, t.IsSameAs) {
			all = append(all, toolchain.Toolchain{Name: r.Name, Family: r.Family, Version: r.Version})
		}
	}
	return sortUnique(all)
}
