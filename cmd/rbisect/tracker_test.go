package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rbisect/rbisect/internal/testutil"
)

const (
	hookSecret, botToken = "hook-secret", "bot-secret"

	fenceHeader = `static inline void fence(int pending) { __asm__ volatile("# %%0" : : "n"(%s)); }` + "\n"
	stageSource = "#include \"fence.h\"\nvoid stage(void) { fence(1); }\n"
	stageLog    = "```\n$ clang-19 -O0 -c stage.c\n" +
		"fence.h:1:70: error: constraint 'n' expects an integer constant expression\n```\n"
	stageReport = "A debug build of this fails:\n\n```\n" + stageSource + "```\n\n" + stageLog
	stagePass   = "IPSCCPPass"
)

// requirePath resolves path, which is a program's name or an absolute path. If it is missing, the test is skipped, or
// fails in CI.
func requirePath(tb testing.TB, description, path string) string {
	tb.Helper()
	found, err := exec.LookPath(path)
	if _, statErr := os.Stat(path); filepath.IsAbs(path) {
		found, err = path, statErr
	}
	if err != nil && os.Getenv("CI") == "true" {
		tb.Fatalf("%s is missing: %v", description, err)
	} else if err != nil {
		tb.Skipf("%s is missing; .ci/run installs it", description)
	}
	return found
}

// A project is a library in which the failure of stageReport began with the culprit commit.
type project struct{ *testbed }

func newProject(t *testing.T) project {
	t.Helper()
	t.Parallel()
	requirePath(t, "clang 19", "clang-19")
	p := project{newTestbed(t, 2)}
	p.commitFence("0")
	p.culprit = p.commitFence("pending")
	p.runGit("commit", "--allow-empty", "-m", "later")
	return p
}

func (p project) runGit(args ...string) string {
	options := []string{"-C", p.dir + "/lib", "-c", "user.name=Test", "-c", "user.email=test@example.com"}
	out, err := exec.Command("git", append(options, args...)...).CombinedOutput()
	if err != nil {
		p.Fatalf("git %s: %v: %s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (p project) commitFence(operand string) string {
	p.writeFile("lib/include/fence.h", fmt.Sprintf(fenceHeader, operand))
	p.runGit("add", "--all")
	p.runGit("commit", "-m", "Wait for "+operand+", as @maintainer asked in #1")
	return p.runGit("rev-parse", "HEAD")
}

// A runningBot is an rbisect bot process, with the URL of its webhook endpoint.
type runningBot struct {
	*process
	webhookURL string
}

func (p project) buildBotArgs(args ...string) []string {
	return append([]string{
		"RBISECT_CLUSTER=", "RBISECT_WEBHOOK_SECRET=" + hookSecret, "RBISECT_TRACKER_TOKEN=" + botToken,
		"rbisect", "bot", "--listen", "127.0.0.1:0",
		"--data-dir", p.dir + "/data", "--cache-dir", p.dir + "/cache",
		"--library", "file://" + p.dir + "/lib", "--axes", "commit",
	}, args...)
}

func (p project) startBot(args ...string) runningBot {
	d := p.startProcess(p.buildBotArgs(args...)...)
	return runningBot{d, "http://" + d.waitForLog(`"listening","address":"([^"]*)"`) + "/hook"}
}

// deliverWebhook posts a webhook and checks its status code. headers alternates names and values.
func (r runningBot) deliverWebhook(expected int, payload string, headers ...string) {
	r.Helper()
	request, _ := http.NewRequest(http.MethodPost, r.webhookURL, strings.NewReader(payload))
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	testutil.Must(r, err)
	_ = response.Body.Close()
	if response.StatusCode != expected {
		r.Fatalf("the webhook returned %s, expected %d", response.Status, expected)
	}
}

// waitForJob waits until the job for comment is done. A comment of 0 selects the job for the new issue.
func (r runningBot) waitForJob(issue, comment int) {
	r.Helper()
	r.waitForLog(fmt.Sprintf(`"job":"[^"]*/%d/%d","done":true`, issue, comment))
}

// A fakeTracker is an in-memory issue tracker. Comments and issues are numbered from 1.
type fakeTracker struct {
	testing.TB
	*http.ServeMux
	url string

	mu       sync.Mutex
	issues   []string
	comments []fakeComment
	labels   []string
	// interceptRequest runs before the ServeMux, and returns true if it has handled the request.
	interceptRequest func(http.ResponseWriter, *http.Request) bool
}

type fakeComment struct {
	ID       int    `json:"id"`
	Body     string `json:"body"`
	Internal bool   `json:"internal,omitempty"`
	issue    int
	fromBot  bool
}

// newFakeTracker calls checkExchange with each API request and its response.
func newFakeTracker(tb testing.TB, checkExchange func(*http.Request, *httptest.ResponseRecorder)) *fakeTracker {
	f := &fakeTracker{TB: tb, ServeMux: http.NewServeMux()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.interceptRequest != nil && f.interceptRequest(w, r) {
			return
		}
		body, _ := io.ReadAll(r.Body)
		recorder := httptest.NewRecorder()
		recorder.Header().Set("Content-Type", "application/json")
		r.Body = io.NopCloser(bytes.NewReader(body))
		f.ServeHTTP(recorder, r)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if strings.HasPrefix(r.URL.Path, "/api/") {
			checkExchange(r, recorder)
		}
		maps.Copy(w.Header(), recorder.Header())
		w.WriteHeader(recorder.Code)
		_, _ = w.Write(recorder.Body.Bytes())
	}))
	tb.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *fakeTracker) runLocked(action func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	action()
}

func (f *fakeTracker) openIssue(text string) (issue int) {
	f.runLocked(func() { f.issues = append(f.issues, text); issue = len(f.issues) })
	return issue
}

func (f *fakeTracker) addComment(issue int, text string) (comment int) {
	f.runLocked(func() {
		comment = len(f.comments) + 1
		f.comments = append(f.comments, fakeComment{ID: comment, Body: text, issue: issue})
	})
	return comment
}

// listReplies returns the bot's comments on issue.
func (f *fakeTracker) listReplies(issue int) (texts []string) {
	f.runLocked(func() {
		for _, c := range f.comments {
			if c.fromBot && c.issue == issue {
				texts = append(texts, c.Body)
			}
		}
	})
	return texts
}

// expectReplies checks that the bot's comments under an issue match one pattern each.
func (f *fakeTracker) expectReplies(issue int, patterns ...string) {
	f.Helper()
	texts := f.listReplies(issue)
	matchesPattern := func(text, pattern string) bool { return regexp.MustCompile("(?s)" + pattern).MatchString(text) }
	if !slices.EqualFunc(texts, patterns, matchesPattern) {
		f.Fatalf("the replies do not match %q:\n%s", patterns, strings.Join(texts, "\n-----\n"))
	}
}

func parsePathInt(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.PathValue(name))
	return n
}

// paginateComments returns the requested page of an issue's comments, two per page, and the next page number or 0.
func (f *fakeTracker) paginateComments(r *http.Request) (comments []fakeComment, nextPage int) {
	isOtherIssue := func(c fakeComment) bool { return c.issue != parsePathInt(r, "issue") }
	comments = slices.DeleteFunc(append([]fakeComment{}, f.comments...), isOtherIssue)
	page, _ := strconv.Atoi(r.FormValue("page"))
	if comments = comments[min(len(comments), 2*max(0, page-1)):]; len(comments) > 2 {
		return comments[:2], max(1, page) + 1
	}
	return comments, 0
}

// upsertComment creates a bot comment, or updates the one whose ID is in the request path.
func (f *fakeTracker) upsertComment(r *http.Request) fakeComment {
	id := parsePathInt(r, "comment")
	if id == 0 {
		id = len(f.comments) + 1
		f.comments = append(f.comments, fakeComment{ID: id, issue: parsePathInt(r, "issue"), fromBot: true})
	}
	if err := json.NewDecoder(r.Body).Decode(&f.comments[id-1]); err != nil || !f.comments[id-1].fromBot {
		f.Errorf("comment %d cannot be written: %v", id, err)
	}
	return f.comments[id-1]
}

func encodeJSON[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}
