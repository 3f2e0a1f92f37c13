package main

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/rbisect/rbisect/internal/testutil"
)

type (
	rawJSON = json.RawMessage
	object  = map[string]rawJSON
)

// A routeHandler returns a response body, given the example response in the OpenAPI spec.
type routeHandler func(w http.ResponseWriter, r *http.Request, example rawJSON) rawJSON

var loadGitHubSpec = sync.OnceValues(func() (*openapi3.T, error) {
	return openapi3.NewLoader().LoadFromFile(os.Getenv("RBISECT_TEST_GITHUB_OPENAPI"))
})

// A fakeGitHub responds with the examples in GitHub's OpenAPI spec, and validates each request and response against the
// spec. A field whose example violates the schema is set to null.
type fakeGitHub struct {
	*fakeTracker
	spec   *openapi3.T
	routes map[string]*routers.Route // keyed by the ServeMux pattern of the route's handler
	token  string
}

func newFakeGitHub(t *testing.T) *fakeGitHub {
	t.Helper()
	requirePath(t, "GitHub's OpenAPI description", os.Getenv("RBISECT_TEST_GITHUB_OPENAPI"))
	spec, err := loadGitHubSpec()
	testutil.Must(t, err)
	h := &fakeGitHub{spec: spec, routes: map[string]*routers.Route{}, token: botToken}
	h.fakeTracker = newFakeTracker(t, h.validateExchange)
	const repo = "/repos/{owner}/{repo}"
	const issue = repo + "/issues/{issue_number}"
	h.addRoute("GET", issue, 200, func(_ http.ResponseWriter, r *http.Request, example rawJSON) rawJSON {
		return overrideFields(example, object{"body": encodeJSON(h.issues[parsePathInt(r, "issue")-1])})
	})
	h.addRoute("GET", issue+"/comments", 200, func(w http.ResponseWriter, r *http.Request, example rawJSON) rawJSON {
		var examples []rawJSON
		_ = json.Unmarshal(example, &examples)
		comments, nextPage := h.paginateComments(r)
		if nextPage != 0 {
			w.Header().Set("Link", fmt.Sprintf(`<%s%s?page=%d>; rel="next"`, h.url, r.URL.Path, nextPage))
		}
		encodedComments := []rawJSON{}
		for _, c := range comments {
			encodedComments = append(encodedComments, overrideFields(examples[0], c))
		}
		return encodeJSON(encodedComments)
	})
	h.addRoute("GET", repo+"/issues/comments", 200, func(_ http.ResponseWriter, _ *http.Request, example rawJSON) rawJSON {
		var examples []rawJSON
		_ = json.Unmarshal(example, &examples)
		encodedComments := []rawJSON{}
		for _, c := range h.comments {
			var comment struct{ User rawJSON }
			_ = json.Unmarshal(examples[0], &comment)
			encodedComments = append(encodedComments, overrideFields(overrideFields(examples[0], c), object{
				"html_url":   encodeJSON(fmt.Sprintf("%s/owner/lib/issues/%d#issuecomment-%d", h.url, c.issue, c.ID)),
				"created_at": encodeJSON(time.Now()),
				"user":       overrideFields(comment.User, object{"login": encodeJSON("maintainer")}),
			}))
		}
		return encodeJSON(encodedComments)
	})
	handleCommentWrite := func(_ http.ResponseWriter, r *http.Request, example rawJSON) rawJSON {
		return overrideFields(example, h.upsertComment(r))
	}
	h.addRoute("POST", issue+"/comments", 201, handleCommentWrite)
	h.addRoute("PATCH", repo+"/issues/comments/{comment_id}", 200, handleCommentWrite)
	h.addRoute("POST", issue+"/labels", 200, func(_ http.ResponseWriter, r *http.Request, example rawJSON) rawJSON {
		labels, _ := io.ReadAll(r.Body)
		h.labels = append(h.labels, string(labels))
		return example
	})
	const permissionPath = repo + "/collaborators/{username}/permission"
	h.addRoute("GET", permissionPath, 200, func(_ http.ResponseWriter, r *http.Request, example rawJSON) rawJSON {
		level := "read"
		if r.PathValue("username") == "maintainer" {
			level = "write"
		}
		return overrideFields(example, object{"user": nil, "permission": encodeJSON(level)})
	})
	h.addRoute("GET", repo+"/installation", 200, func(_ http.ResponseWriter, _ *http.Request, example rawJSON) rawJSON {
		return overrideFields(example, object{"account": nil})
	})
	const accessTokens = "/app/installations/{installation_id}/access_tokens"
	h.addRoute("POST", accessTokens, 201, func(http.ResponseWriter, *http.Request, rawJSON) rawJSON {
		h.token = "installation-token"
		return encodeJSON(object{"token": encodeJSON(h.token), "expires_at": encodeJSON(time.Now().Add(time.Hour))})
	})
	return h
}

func overrideFields[T any](example rawJSON, changes T) rawJSON {
	var fields object
	_, _ = json.Unmarshal(example, &fields), json.Unmarshal(encodeJSON(changes), &fields)
	return encodeJSON(fields)
}

var parameterAbbreviator = strings.NewReplacer("issue_number", "issue", "comment_id", "comment")

func (h *fakeGitHub) addRoute(method, path string, status int, handler routeHandler) {
	item, pattern := h.spec.Paths.Value(path), method+" /api/v3"+parameterAbbreviator.Replace(path)
	operation := item.GetOperation(method)
	h.routes[pattern] = &routers.Route{
		Spec: h.spec, Path: path, PathItem: item, Method: method, Operation: operation,
	}
	examples := operation.Responses.Status(status).Value.Content.Get("application/json").Examples
	example := encodeJSON(examples[slices.Min(slices.Collect(maps.Keys(examples)))].Value.Value)
	if name, isReference := strings.CutPrefix(string(example), `{"$ref":"#/components/examples/`); isReference {
		example = encodeJSON(h.spec.Components.Examples[strings.Trim(name, `"}`)].Value.Value)
	}
	h.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		body := handler(w, r, example)
		w.WriteHeader(status)
		_, _ = w.Write(body)
	})
}

func (h *fakeGitHub) validateExchange(r *http.Request, response *httptest.ResponseRecorder) {
	route := h.routes[r.Pattern]
	if route == nil {
		h.Errorf("there is no route for %s %s", r.Method, r.URL)
		return
	}
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	asApp := strings.Contains(route.Path, "installation")
	if asApp && strings.Count(token, ".") != 2 || !asApp && token != h.token {
		h.Errorf("%s has the unexpected token %q", r.URL, token)
	}
	request := &openapi3filter.RequestValidationInput{Request: r, Route: route, PathParams: map[string]string{}}
	for _, parameter := range route.Operation.Parameters {
		request.PathParams[parameter.Value.Name] = r.PathValue(parameterAbbreviator.Replace(parameter.Value.Name))
	}
	for name := range r.URL.Query() {
		if route.Operation.Parameters.GetByInAndName("query", name) == nil {
			h.Errorf("%s has no parameter %s", route.Path, name)
		}
	}
	responseInput := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: request, Status: response.Code, Header: response.Header(),
	}
	requestErr := openapi3filter.ValidateRequest(r.Context(), request)
	responseErr := openapi3filter.ValidateResponse(r.Context(), responseInput.SetBodyBytes(response.Body.Bytes()))
	if err := errors.Join(requestErr, responseErr); err != nil {
		h.Errorf("%s %s: %.200s", r.Method, r.URL, err)
	}
}

func formatGitHubEvent(action string, issue, comment int, user, text string) string {
	return fmt.Sprintf(`{"action": %q, "repository": {"full_name": "owner/lib"},
		"issue": {"number": %d, "user": {"login": "reporter"}},
		"comment": {"id": %d, "user": {"login": %q}, "body": %s}}`, action, issue, comment, user, encodeJSON(text))
}

func (r runningBot) deliverSigned(expected int, kind, payload, secret string) {
	r.Helper()
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(payload))
	r.deliverWebhook(expected, payload,
		"X-GitHub-Event", kind, "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
}

// sendCommand writes a comment, delivers it, and waits for the bot.
func (h *fakeGitHub) sendCommand(bot runningBot, issue int, user, text string) (payload string) {
	h.Helper()
	comment := h.addComment(issue, text)
	payload = formatGitHubEvent("created", issue, comment, user, text)
	bot.deliverSigned(http.StatusAccepted, "issue_comment", payload, hookSecret)
	bot.waitForJob(issue, comment)
	return payload
}

func TestBotOnGitHub(t *testing.T) {
	p := newProject(t)
	h := newFakeGitHub(t)
	bot := p.startBot("--tracker-url", h.url, "--labels", "--retest", "1s")

	// The repro is on the second page of comments, and the first request is rate-limited.
	issue := h.openIssue(stageLog)
	for _, text := range []string{"Same here.", "Is there a repro?", "```\n" + stageSource + "```"} {
		h.addComment(issue, text)
	}
	var rateLimitedAt time.Time
	h.runLocked(func() {
		h.interceptRequest = func(w http.ResponseWriter, _ *http.Request) bool {
			if !rateLimitedAt.IsZero() {
				h.interceptRequest = nil
				if time.Since(rateLimitedAt) < time.Second {
					t.Error("the bot retried before Retry-After elapsed")
				}
				return false
			}
			rateLimitedAt = time.Now()
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusForbidden)
			return true
		}
	})
	payload := h.sendCommand(bot, issue, "maintainer", "/rbisect")
	foundPattern := "Cause.*commit " + p.culprit[:9]
	h.expectReplies(issue, foundPattern)

	bot.deliverSigned(http.StatusAccepted, "issue_comment", payload, hookSecret)
	bot.waitForLog(`"repeated":true`)
	bot.deliverSigned(http.StatusUnauthorized, "issue_comment", payload, "another secret")
	bot.deliverWebhook(http.StatusUnauthorized, payload, "X-GitHub-Event", "issue_comment")
	quotedCommandEvent := formatGitHubEvent("created", issue, 99, "maintainer", "> /rbisect\n```\n/rbisect\n```")
	bot.deliverSigned(http.StatusOK, "issue_comment", quotedCommandEvent, hookSecret)
	h.sendCommand(bot, issue, "stranger", "/rbisect")
	h.sendCommand(bot, issue, "maintainer", "/rbisect --library /etc")
	rejectedPattern := "unknown flag: --library"
	h.expectReplies(issue, foundPattern, rejectedPattern)

	// Pull request #7 contains the fix. It is verified first and then merged.
	p.runGit("checkout", "--detach")
	fix := p.commitFence("1")
	p.runGit("update-ref", "refs/pull/7/head", fix)
	p.runGit("checkout", "main")
	h.sendCommand(bot, issue, "maintainer", "/rbisect verify #7")
	verifiedPattern := "is fixed by refs/pull/7/head"
	h.expectReplies(issue, foundPattern, rejectedPattern, verifiedPattern)
	p.runGit("merge", fix)
	waitUntil(t, "the retest", func() bool { return len(h.listReplies(issue)) == 4 })
	h.expectReplies(issue, foundPattern, rejectedPattern, verifiedPattern, "is fixed by .*"+fix[:9])
	h.runLocked(func() {
		if len(h.labels) < 2 || !strings.Contains(h.labels[0], "rbisect: reproduced") ||
			!strings.Contains(h.labels[1], "rbisect: fixed") {
			t.Errorf("the labels are %q", h.labels)
		}
	})
}

func TestBotAsAnAppSurvivesARestart(t *testing.T) {
	p := newProject(t)
	h := newFakeGitHub(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testutil.Must(t, err)
	block := &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}
	p.writeFile("app.pem", string(pem.EncodeToMemory(block)))
	flags := []string{"--tracker-url", h.url, "--github-app-id", "5", "--github-app-key", "app.pem", "--new-issues"}
	botWithoutSecret := p.startProcess(slices.Delete(p.buildBotArgs(flags...), 1, 2)...)
	botWithoutSecret.checkExitCode(2)
	botWithoutSecret.waitForLog("does not start without a secret")

	// The bot is killed after its comment is created, but before it receives the response.
	bot, issue := p.startBot(flags...), h.openIssue(stageReport)
	h.runLocked(func() {
		h.interceptRequest = func(_ http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/comments") {
				return false
			}
			h.ServeHTTP(httptest.NewRecorder(), r)
			bot.killProcess()
			return true
		}
	})
	comment := h.addComment(issue, "/rbisect")
	payload := formatGitHubEvent("created", issue, comment, "maintainer", "/rbisect")
	bot.deliverSigned(http.StatusAccepted, "issue_comment", payload, hookSecret)
	waitUntil(t, "the first comment", bot.hasExited)
	h.runLocked(func() { h.interceptRequest = nil })
	otherIssue := h.openIssue(stageReport)
	undeliveredComment := h.addComment(otherIssue, "/rbisect")
	restartedBot := p.startBot(flags...)
	restartedBot.waitForJob(issue, comment)
	h.expectReplies(issue, p.culprit[:9])
	restartedBot.waitForJob(otherIssue, undeliveredComment)
	h.expectReplies(otherIssue, p.culprit[:9])

	// The bot replies to a new issue only if it reproduces the failure.
	passingReport := strings.Replace(stageReport, "-O0", "-O2", 1)
	for text, replies := range map[string][]string{
		"Add a feature.": nil, passingReport: nil, stageReport: {p.culprit[:9]},
	} {
		issue := h.openIssue(text)
		restartedBot.deliverSigned(http.StatusAccepted, "issues", formatGitHubEvent("opened", issue, 0, "", ""), hookSecret)
		restartedBot.waitForJob(issue, 0)
		h.expectReplies(issue, replies...)
	}
}

func TestAttachmentsAreFetchedOnlyFromTracker(t *testing.T) {
	p := newProject(t)
	h := newFakeGitHub(t)
	otherServer := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("another server received a request for %s", r.URL)
	}))
	defer otherServer.Close()
	h.HandleFunc("/user-attachments/files/1/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, stageSource)
	})
	h.Handle("/user-attachments/files/2/", http.RedirectHandler(otherServer.URL+"/moved.h", http.StatusFound))
	h.HandleFunc("/user-attachments/files/3/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 26<<20))
	})
	links := "[stage.c.txt](@1/stage.c.txt) [moved.h](@2/moved.h) [huge.h](@3/huge.h) " +
		"[far.h](" + otherServer.URL + "/user-attachments/far.h)"
	h.openIssue(stageLog + strings.ReplaceAll(links, "@", h.url+"/user-attachments/files/"))

	report := p.startProcess("RBISECT_CLUSTER=", "RBISECT_TRACKER_TOKEN="+botToken, "rbisect", "triage",
		h.url+"/owner/lib/issues/1", "--tracker", "github", "--tracker-url", h.url,
		"--library", "lib", "--axes", "commit", "--json").waitForReport(0)
	notes := strings.Join(report.Notes, "\n")
	if report.Failures[0].Axes["commit"].FirstBad != p.culprit ||
		strings.Count(notes, "not hosted by the issue tracker") != 2 || !strings.Contains(notes, "larger than 25 MiB") {
		t.Errorf("the report is %+v", report)
	}
}

func TestAction(t *testing.T) {
	p := newProject(t)
	h := newFakeGitHub(t)
	issue := h.openIssue(stageReport)
	p.writeFile("event.json",
		formatGitHubEvent("created", issue, h.addComment(issue, "/rbisect"), "maintainer", "/rbisect"))
	job := []string{"GITHUB_EVENT_NAME=issue_comment", "GITHUB_EVENT_PATH=event.json", "GITHUB_STEP_SUMMARY=summary.md"}
	step := p.startProcess(append(job, p.buildBotArgs("--action", "--tracker-url", h.url)...)...)
	step.checkExitCode(0)
	step.waitForLog(`^::stop-commands::\w+\n`)
	h.expectReplies(issue, p.culprit[:9])
	if summary, _ := os.ReadFile(p.dir + "/summary.md"); !strings.Contains(string(summary), p.culprit[:9]) {
		t.Errorf("the job's summary is %q", summary)
	}
}

// actionlint checks an action's file, and the inputs given to it, when a workflow in the same repository uses it.
func TestWorkflowsPassActionlint(t *testing.T) {
	t.Parallel()
	actionlint, f := requirePath(t, "actionlint", "actionlint"), &testbed{TB: t, dir: t.TempDir()}
	readRepositoryFile := func(name string) string {
		text, err := os.ReadFile(filepath.Join("..", "..", name))
		testutil.Must(t, err)
		return string(text)
	}
	_, example, _ := strings.Cut(readRepositoryFile("docs/bot.md"), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	f.writeFile(".git/HEAD", "")
	f.writeFile("action.yml", readRepositoryFile("action.yml"))
	f.writeFile(".github/workflows/ci.yml", readRepositoryFile(".github/workflows/ci.yml"))
	example = strings.Replace(example, "rbisect/rbisect@main", "./", 1)
	f.writeFile(".github/workflows/example.yml", example)
	f.startProcess(actionlint).checkExitCode(0)
	f.writeFile(".github/workflows/example.yml", strings.Replace(example, "library:", "no-such-input:", 1))
	f.startProcess(actionlint).checkExitCode(1)
}
