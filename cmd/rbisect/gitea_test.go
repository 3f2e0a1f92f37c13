package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/user"
	"regexp"
	"strings"
	"testing"

	gitea "gitea.dev/sdk"

	"github.com/rbisect/rbisect/internal/testutil"
)

const giteaSettings = `RUN_USER = %s
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
ROOT_URL = %s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
`

// checkResponse adapts the results of a Gitea API call to a function that returns value or fails the test.
func checkResponse[T any](value T, _ *gitea.Response, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		testutil.Must(tb, err)
		return value
	}
}

// startGitea runs a real Gitea on loopback, and returns its address and the token of its user, "maintainer".
func (p project) startGitea() (url, token string) {
	program := requirePath(p, "Gitea", "gitea")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	currentUser, userErr := user.Current()
	if err != nil || userErr != nil {
		p.Fatal(err, userErr)
	}
	url, _ = "http://"+listener.Addr().String(), listener.Close()
	p.writeFile("gitea/app.ini", fmt.Sprintf(giteaSettings,
		currentUser.Username, listener.Addr().(*net.TCPAddr).Port, url))
	startGiteaCommand := func(args string) *process {
		command := []string{program, "--work-path", p.dir + "/gitea", "--config", p.dir + "/gitea/app.ini"}
		return p.startProcess(append(command, strings.Fields(args)...)...)
	}
	startGiteaCommand("migrate").checkExitCode(0)
	createUser := startGiteaCommand("admin user create --username maintainer --password not-a-secret " +
		"--email maintainer@example.com --must-change-password=false --access-token")
	createUser.checkExitCode(0)
	_, token, _ = strings.Cut(createUser.out.String(), "Access token was successfully created... ")
	startGiteaCommand("web")
	waitUntil(p, "Gitea to start", func() bool {
		response, err := http.Get(url + "/api/healthz")
		return err == nil && response.Body.Close() == nil
	})
	return url, strings.Fields(token)[0]
}

func TestBotOnARealGitea(t *testing.T) {
	p := newProject(t)
	url, token := p.startGitea()
	client, err := gitea.NewClient(url, gitea.SetToken(token))
	testutil.Must(t, err)
	args := p.buildBotArgs("--tracker", "gitea", "--tracker-url", url, "--labels", "--axes", "pass")
	args[2] = "RBISECT_TRACKER_TOKEN=" + token
	bot := runningBot{process: p.startProcess(args...)}
	hookURL := "http://" + bot.waitForLog(`"listening","address":"([^"]*)"`) + "/hook"
	ctx := t.Context()
	checkResponse(client.Repositories.CreateRepo(ctx, gitea.CreateRepoOption{Name: "lib"}))(t)
	checkResponse(client.Hooks.CreateRepoHook(ctx, "maintainer", "lib", gitea.CreateHookOption{
		Type: gitea.HookTypeGitea, Events: []string{"issues", "issue_comment"}, Active: true,
		Config: map[string]string{"url": hookURL, "content_type": "json", "secret": hookSecret},
	}))(t)

	report := gitea.CreateIssueOption{Title: "A debug build fails", Body: stageLog}
	issue := checkResponse(client.Issues.CreateIssue(ctx, "maintainer", "lib", report))(t).Index
	addComment := func(text string) int64 {
		option := gitea.CreateIssueCommentOption{Body: text}
		return checkResponse(client.Issues.CreateIssueComment(ctx, "maintainer", "lib", issue, option))(t).ID
	}
	source := strings.NewReader(stageSource)
	commentID := addComment("Here it is.")
	checkResponse(client.Issues.CreateIssueCommentAttachment(ctx,
		"maintainer", "lib", commentID, source, "stage.c.txt"))(t)
	bot.waitForJob(int(issue), int(addComment("/rbisect")))

	comments := checkResponse(client.Issues.ListIssueComments(ctx,
		"maintainer", "lib", issue, gitea.ListIssueCommentOptions{}))(t)
	reply := comments[len(comments)-1].Body
	if len(comments) != 3 || !strings.Contains(reply, "once "+stagePass) ||
		!strings.Contains(reply, "commit "+p.culprit[:9]) {
		t.Fatalf("of %d comments the last is:\n%s", len(comments), reply)
	}
	labels := checkResponse(client.Issues.GetIssueLabels(ctx, "maintainer", "lib", issue, gitea.ListLabelsOptions{}))(t)
	if len(labels) != 1 || labels[0].Name != "rbisect: reproduced" {
		t.Errorf("the labels are %+v", labels)
	}

	// The culprit's subject, which the reply quotes, names a user and an issue.
	countLinks := func() int {
		response, err := http.Get(fmt.Sprintf("%s/maintainer/lib/issues/%d", url, issue))
		testutil.Must(t, err)
		defer func() { _ = response.Body.Close() }()
		page, _ := io.ReadAll(response.Body)
		return len(regexp.MustCompile(`>(@maintainer|#1)</a>`).FindAll(page, -1))
	}
	subject, replyLinkCount := p.runGit("show", "-s", "--format=%s", p.culprit), countLinks()
	addComment(subject)
	if replyLinkCount != 0 || countLinks() != 2 || !strings.Contains(reply, subject) {
		t.Errorf("Gitea renders %d links in the reply, and %d with the unescaped subject:\n%s",
			replyLinkCount, countLinks(), reply)
	}
	bot.killProcess()
	undeliveredComment := addComment("/rbisect")
	runningBot{process: p.startProcess(args...)}.waitForJob(int(issue), int(undeliveredComment))
	// The library's URL is public, though in this test it names a directory.
	if strings.Contains(strings.ReplaceAll(reply, "file://"+p.dir+"/lib", ""), p.dir) {
		t.Errorf("the reply names the bot's directories:\n%s", reply)
	}
}
