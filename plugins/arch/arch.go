// Package arch implements the axis of GPU targets.
package arch

import (
	"context"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/gpu"
	"github.com/rbisect/rbisect/plugins"
	"github.com/rbisect/rbisect/plugins/internal/sametext"
)

// Axis builds for one GPU at a time.
type Axis struct {
	// Archs lists the targets to compare. The default is the build's targets and one from each common family.
	Archs []string
}

// Name implements plugins.Axis.
func (Axis) Name() string { return "arch" }

// Search implements plugins.Axis.
func (a Axis) Search(ctx context.Context, failure plugins.Failure, prober plugins.Prober) (plugins.Finding, error) {
	if len(failure.Archs) == 0 {
		return plugins.Finding{}, plugins.ErrNotApplicable
	}
	archs := a.Archs
	if len(archs) == 0 {
		archs = addCommonTargets(failure.Archs)
	}
	var options []plugins.Option
	for i, arch := range archs {
		if !slices.Contains(archs[:i], arch) {
			options = append(options, plugins.Option{Name: arch, Change: plugins.Change{Arch: arch}})
		}
	}
	finding, err := sametext.Sweep(ctx, failure, prober, "for", options)
	if len(finding.Working) > 0 {
		finding.Workarounds = []string{"build for " + english.JoinOr(finding.Working)}
	}
	bad, untestable := finding.Points.FilterNames(plugins.Bad), finding.Points.FilterNames(plugins.Untestable)
	if len(bad) > 2 && len(bad)+len(untestable) == len(finding.Points) {
		finding.SetCondition("for every GPU that could be tried")
	}
	return finding, err
}

func addCommonTargets(buildTargets []string) []string {
	if !strings.HasPrefix(buildTargets[0], "gfx") {
		return buildTargets
	}
	commonTargets := slices.DeleteFunc(slices.Clone(gpu.CommonTargets), func(arch string) bool {
		return slices.ContainsFunc(buildTargets, func(target string) bool { return gpu.StripFeatures(target) == arch })
	})
	return slices.Concat(buildTargets, commonTargets)
}
