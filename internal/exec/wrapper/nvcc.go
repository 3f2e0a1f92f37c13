package wrapper

import (
	"os"
	"regexp"
	"strconv"
)

// processStat matches the name of a process and its parent's ID, in /proc/PID/stat.
var processStat = regexp.MustCompile(`(?s)^\d+ \((.*)\) \S (\d+) `)

// isCalledByNVCC reports whether this process is nvcc's host compiler. nvcc queries that compiler's version and
// configures its passes accordingly, so the compiler must be neither replaced nor edited.
func isCalledByNVCC() bool {
	const maxAncestors = 3 // nvcc starts a shell, which may start a launcher such as ccache
	pid := strconv.Itoa(os.Getppid())
	for range maxAncestors {
		stat, _ := os.ReadFile("/proc/" + pid + "/stat")
		match := processStat.FindSubmatch(stat)
		if match == nil {
			return false
		} else if string(match[1]) == "nvcc" {
			return true
		}
		pid = string(match[2])
	}
	return false
}
