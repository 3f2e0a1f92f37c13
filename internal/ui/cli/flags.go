package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/rbisect/rbisect/repro"
)

// addReproFlags adds a flag for each setting of rbisect.yaml in group.
func addReproFlags(flags *pflag.FlagSet, group repro.FieldGroup) {
	flags.SortFlags = false
	for _, field := range new(repro.Settings).Fields(group) {
		switch field.Kind {
		case repro.KindList:
			flags.Var(new(listFlag), field.Name, field.Usage)
		case repro.KindBool:
			flags.Bool(field.Name, false, field.Usage)
		default:
			flags.String(field.Name, "", field.Usage)
		}
	}
}

func addSearchFlags(flags *pflag.FlagSet) {
	flags.StringArrayP("define", "D", nil, "a CMake option, as `NAME=VALUE`")
	addReproFlags(flags, repro.GroupSearch)
	flags.String("out", "",
		"the `directory` in which to save the report's IR and patches (default: findings in rbisect's data directory)")
	addCacheFlag(flags)
	flags.Bool("no-cache", false, "neither read nor write the cache")
	flags.Bool("verify-cache", false, "rebuild every cache hit, and fail if the result differs")
	flags.String("max-cache-size", "", "prune the cache to this `size` when a run ends (default 10GB)")
	flags.BoolP("yes", "y", false, "do not prompt before downloading toolchains, or before building on a machine that "+
		"cannot isolate builds")
	addIsolationFlag(flags)
	addSourceFlags(flags, true)
	addClusterFlags(flags, "the `URL` of a cluster to build on, as nats://HOST:PORT")
	flags.Bool("sandbox", false, "run builds in a sandbox, with no network, no home directory, and the limits below")
	addLimitFlags(flags)
	flags.BoolP("quiet", "q", false, "print no progress")
}

func addTrustFlag(flags *pflag.FlagSet) {
	flags.Bool("trust", false, "build a repro that was saved from an issue outside the sandbox, with your permissions")
}

func addCacheFlag(flags *pflag.FlagSet) {
	flags.String("cache-dir", "", "the cache's `directory` (default: rbisect in your cache directory)")
}

// A listFlag is the value of a repeatable flag. String joins its items with commas.
type listFlag []string

func (l *listFlag) Set(value string) error {
	*l = append(*l, value)
	return nil
}

func (l *listFlag) String() string { return strings.Join(*l, ",") }

func (l *listFlag) Type() string { return "string" }
