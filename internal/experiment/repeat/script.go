package repeat

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rbisect/rbisect/internal/base/shell"
	"github.com/rbisect/rbisect/internal/experiment/saved"
	"github.com/rbisect/rbisect/internal/input/project"
)

// A script accumulates shell commands, and tracks the directories that they create.
type script struct {
	commands    []string
	directories map[string]bool
	// inlineBytes is the total size of the files that are embedded in commands because they could not be saved.
	inlineBytes int
	// The files that the commands read are stored in bundle if that is set, and otherwise in savedDir.
	bundle   *Bundle
	savedDir saved.Directory
}

func newScript(savedDir saved.Directory, bundle *Bundle) *script {
	return &script{directories: map[string]bool{}, savedDir: savedDir, bundle: bundle}
}

// addShellText appends a command that is already quoted.
func (s *script) addShellText(command string) { s.commands = append(s.commands, command) }

// addCommand quotes args and appends them as one command.
func (s *script) addCommand(args ...string) { s.addShellText(joinArgs(args...)) }

// copyFiles copies the relative paths in names from the directory from to the directory to.
func (s *script) copyFiles(from string, names []string, to string) {
	byDirectory := map[string][]string{}
	var directories []string
	for _, name := range names {
		dir := path.Dir(name)
		byDirectory[dir] = append(byDirectory[dir], path.Join(from, name))
		if len(byDirectory[dir]) == 1 {
			directories = append(directories, dir)
		}
	}
	for _, dir := range directories {
		s.makeDirectory(path.Join(to, dir))
		s.addCommand(slices.Concat([]string{"cp", "-R"}, byDirectory[dir], []string{path.Join(to, dir)})...)
	}
}

func (s *script) makeDirectory(dir string) {
	if dir == scratchDir || s.directories[dir] {
		return
	}
	s.addCommand("mkdir", "-p", dir)
	s.recordDirectory(dir)
}

func (s *script) recordDirectory(dir string) {
	for ; strings.HasPrefix(dir, scratchDir+"/"); dir = path.Dir(dir) {
		s.directories[dir] = true
	}
}

// writeFiles writes files into dir. More than maxUnarchivedFiles are saved as one archive, to keep the command short.
func (s *script) writeFiles(dir string, files []project.File) {
	const maxUnarchivedFiles = 3
	isPlain := func(file project.File) bool { return file.Link == "" && !variablePattern.Match(file.Data) }
	plainFiles := slices.DeleteFunc(slices.Clone(files), func(file project.File) bool { return !isPlain(file) })
	if len(plainFiles) > maxUnarchivedFiles && s.savedDir.IsEnabled() {
		if archive := s.storeFile("repro.tar", createTar(plainFiles)); archive != "" {
			s.addCommand("tar", "-xmf", archive, "-C", dir)
			files = slices.DeleteFunc(slices.Clone(files), isPlain)
		}
	}
	for _, file := range files {
		s.writeFile(path.Join(dir, file.Name), file)
	}
}

func createTar(files []project.File) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data) // a write to a buffer cannot fail
	for _, file := range files {
		header := &tar.Header{Name: file.Name, Mode: 0o644, Size: int64(len(file.Data))}
		if file.Executable {
			header.Mode = 0o755
		}
		_ = archive.WriteHeader(header)
		_, _ = archive.Write(file.Data)
	}
	_ = archive.Close()
	return data.Bytes()
}

// writeFile writes file at the path to, and substitutes the shell variables in its content.
func (s *script) writeFile(to string, file project.File) {
	s.makeDirectory(path.Dir(to))
	if file.Link != "" {
		s.addCommand("ln", "-sfn", file.Link, to)
		return
	}
	command := s.formatPrintCommand(path.Base(to), file.Data)
	var names []string
	for _, match := range variablePattern.FindAllSubmatch(file.Data, -1) {
		if name := string(match[1]); !slices.Contains(names, name) {
			names, command = append(names, name), command+` | sed "s|`+formatVariable(name)+"|$"+name+`|g"`
		}
	}
	s.commands = append(s.commands, command+" >"+quoteArg(to))
	if file.Executable {
		s.addCommand("chmod", "+x", to)
	}
}

// formatPrintCommand returns a command that prints content: from a stored file if possible, and otherwise inline.
func (s *script) formatPrintCommand(name string, content []byte) string {
	if file := s.storeFile(name, content); file != "" {
		return joinArgs("cat", file)
	}
	s.inlineBytes += len(content)
	if utf8.Valid(content) && !bytes.ContainsAny(content, "\x00\r") {
		return "printf %b " + shell.QuoteToken(strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(string(content)))
	}
	return "echo " + base64.StdEncoding.EncodeToString(content) + " | base64 -d"
}

// storeFile saves content for the script to read. It returns the file's path, or "" if saving is disabled.
func (s *script) storeFile(name string, content []byte) string {
	switch {
	case s.bundle != nil:
		return s.bundle.storeFile("edited", name, content)
	case s.savedDir.IsEnabled():
		return s.savedDir.SaveFile(name, content)
	}
	return ""
}

// ignoreLastFailure makes the script discard the output and exit status of its last command.
func (s *script) ignoreLastFailure() {
	lastIndex := len(s.commands) - 1
	s.commands[lastIndex] = "{ " + s.commands[lastIndex] + " >/dev/null 2>&1 || true; }"
}
