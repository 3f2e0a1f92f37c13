package driver

import (
	"regexp"
	"strings"

	"github.com/rbisect/rbisect/internal/probe"
)

const undefinedPrefix = `^undefined (\w+ )?symbol: `

// flagSuggestions lists the most common errors that a missing flag causes.
var flagSuggestions = []struct {
	message *regexp.Regexp
	onGPU   bool
	flags   string
}{
	// Without -fgpu-rdc, the device code of each source file is linked separately.
	{regexp.MustCompile(undefinedPrefix), true, "-fgpu-rdc"},
	{regexp.MustCompile(undefinedPrefix + `__hip_(fatbin|gpubin_handle)`), false, "-fgpu-rdc --hip-link"},
	{regexp.MustCompile(undefinedPrefix + `(__kmpc_|omp_)`), false, "-fopenmp"},
	{regexp.MustCompile(undefinedPrefix + `pthread_`), false, "-pthread"},
	{regexp.MustCompile(undefinedPrefix + `__atomic_`), false, "-latomic"},
	{
		regexp.MustCompile(undefinedPrefix + `(a?(sin|cos|tan)h?|atan2|exp2?|log(2|10)?|pow|sqrt|fmod|floor|ceil)[fl]?$`),
		false,
		"-lm",
	},
	{regexp.MustCompile(undefinedPrefix + `(.*\bstd::|operator (new|delete)|__cxa_|__gxx_)`), false, "-lstdc++"},
	{regexp.MustCompile(`recompile with -fPI[CE]`), false, "-fPIC"},
}

// SuggestFlags returns the flags whose absence commonly causes the error message in a process for target, or nil.
func SuggestFlags(message, target string) []string {
	for _, suggestion := range flagSuggestions {
		if suggestion.onGPU == (target != probe.Host) && suggestion.message.MatchString(message) {
			return strings.Fields(suggestion.flags)
		}
	}
	return nil
}
