package plugins

import (
	"context"

	"github.com/rbisect/rbisect/internal/base/sealed"
)

// Releases lists the toolchains that the user selected for comparison.
type Releases struct {
	ReleaseSource
	// All is grouped by family, and sorted from oldest to newest within each. It includes the baseline.
	All []Release `wire:"all"`
	// Ranges has the names in each range of --toolchains, oldest first.
	Ranges [][]string `wire:"ranges"`
}

// A Release is one toolchain.
type Release struct {
	Name   string `wire:"name"`
	Family string `wire:"family"`
	// Installed is true if the release needs no download.
	Installed bool `wire:"at_hand"`
}

// A ReleaseSource downloads releases, and lists the commits between them.
//
// Only rbisect implements this interface, and later releases may add methods.
type ReleaseSource interface {
	sealed.Interface

	// Fetch downloads the release name unless it is installed. If it cannot be obtained, unavailable is the reason. The
	// partial download of a cancelled call is kept for a later call.
	Fetch(ctx context.Context, name string) (unavailableReason string, err error)
	// ListChanges lists the commits between the tested releases from and to, if the releases record their commits.
	ListChanges(from, to string) ([]CommitRange, error)
}
