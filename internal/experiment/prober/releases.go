package prober

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rbisect/rbisect/internal/base/sealed"
	"github.com/rbisect/rbisect/internal/experiment/releases"
	"github.com/rbisect/rbisect/internal/toolchain"
	"github.com/rbisect/rbisect/plugins"
)

func (p *Prober) describeReleases() *plugins.Releases {
	selection, installedToolchains := p.workspace.Releases, p.runner.ListToolchains()
	releaseList := &plugins.Releases{ReleaseSource: releaseSource{selection: selection, manifests: p.manifests}}
	for _, t := range selection.ListAll(p.runner.Baseline().Toolchain) {
		isInstalled := slices.ContainsFunc(installedToolchains,
			func(otherToolchain toolchain.Toolchain) bool { return otherToolchain.Name == t.Name })
		releaseList.All = append(releaseList.All, plugins.Release{Name: t.Name, Family: t.Family, Installed: isInstalled})
	}
	for _, members := range selection.Ranges {
		var names []string
		for _, member := range members {
			// The list omits an alias of an installation.
			if slices.ContainsFunc(releaseList.All, func(r plugins.Release) bool { return r.Name == member.Name }) {
				names = append(names, member.Name)
			}
		}
		releaseList.Ranges = append(releaseList.Ranges, names)
	}
	return releaseList
}

// releaseSource implements plugins.ReleaseSource.
type releaseSource struct {
	sealed.Implementation
	selection *releases.Selection
	manifests *manifestCache
}

func (s releaseSource) Fetch(ctx context.Context, name string) (unavailableReason string, err error) {
	release, err := s.selection.AcquireToolchain(ctx, name)
	if errors.Is(err, releases.ErrFetchFailed) {
		return err.Error(), nil
	}
	if err == nil {
		release()
	}
	return "", err
}

func (s releaseSource) ListChanges(from, to string) ([]plugins.CommitRange, error) {
	s.manifests.mu.Lock()
	defer s.manifests.mu.Unlock()
	return s.manifests.byName[from].DiffSubmodules(s.manifests.byName[to]), nil
}

// A manifestCache holds the manifests of the tested toolchains, because another run may evict a release before an axis
// requests its changes.
type manifestCache struct {
	mu     sync.Mutex
	byName map[string]releases.Manifest
}

func (m *manifestCache) loadManifest(t toolchain.Toolchain) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byName[t.Name] = releases.ReadManifest(t)
}
