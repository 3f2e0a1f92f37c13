package probe

// The paths of a CMake build that the worker manages.
const (
	// BuildDir is the build directory. It differs from the user's build directory, so that no printed command modifies
	// that.
	BuildDir = MirrorDir + "/rbisect-build"
	// ObjectsFile is written by the Configure step. It lists the object files of CMakeStep.Targets, one per line.
	ObjectsFile = ScratchDir + "/objects"
	// BaselineObjectsFile is an input: the ObjectsFile of the build in which CMakeStep.Objects were found.
	BaselineObjectsFile = ScratchDir + "/baseline-objects"
)

// A CMakeStep marks a step that configures or builds in BuildDir. A worker preserves that directory between probes and
// builds incrementally. Step.Args is the equivalent command for a clean build.
type CMakeStep struct {
	// Targets lists the targets to build. If it is empty, the default target is built.
	Targets []string `json:"Targets,omitempty"`

	// LinkAs is the path at which the user's commands expect the build directory. A Configure step creates a symbolic
	// link there.
	LinkAs string `json:"LinkAs,omitempty"`
	// MayFail is true if a Configure step runs only for the files that it writes before any error.
	MayFail bool `json:"MayFail,omitempty"`

	// Objects restricts a Build step to these object files, given relative to BuildDir. If the build has no rule for
	// one of them, the step builds the objects that may have replaced it.
	Objects []string `json:"Objects,omitempty"`
	// Search makes a Build step look for objects that fail to compile, and stop soon after the first. It builds Objects
	// in order, or all objects if Objects is empty.
	Search bool `json:"Search,omitempty"`
}

// IsLongRunning reports whether s may take as long as a full project build, in which case Probe.PrepareTimeout applies.
func (s Step) IsLongRunning() bool {
	return s.Role == Prepare || s.CMake != nil && (s.CMake.Search || len(s.CMake.Objects) == 0)
}
