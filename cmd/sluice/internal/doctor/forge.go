package doctor

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/vcs"
)

const (
	expiresSoon = 14 * 24 * time.Hour
	gitPatience = time.Minute
	// absentRef lets git sign in and list the refs, without fetching a commit.
	absentRef = "refs/sluice/doctor"
)

// forgeExam is a check on one forge.
type forgeExam struct {
	exam
	forge     vcs.Forge
	inspector vcs.Inspector
	// manual is the page that says how to set the forge up.
	manual string
}

func (e exam) checkForges(ctx context.Context) {
	repos := map[vcs.Forge][]vcs.Repo{}
	for _, name := range e.repoNames() {
		forge, repo := e.find(name)
		if forge == nil && len(e.Forges) > 0 {
			e.about(name).fail("write it as host/owner/name, with the host of a forge that is set up", "it is no repository of this server's forges")
		} else if !slices.ContainsFunc(repos[forge], func(r vcs.Repo) bool { return strings.EqualFold(r.Path, repo.Path) }) {
			repos[forge] = append(repos[forge], repo)
		}
	}
	for _, forge := range e.Forges {
		name := forge.Traits().Name
		f := forgeExam{e.about(name), forge, forge.(vcs.Inspector), "docs/" + strings.ToLower(name) + ".md"}
		if !f.checkCredential(ctx) {
			continue
		}
		if len(repos[forge]) == 0 {
			f.warn("name one, as in: sluice doctor "+forge.Traits().Host+"/OWNER/NAME", "no repository was checked, since the allowlist spells none out")
		}
		for _, repo := range repos[forge] {
			f.subject = repo.String()
			f.checkRepo(ctx, repo)
		}
	}
}

func (e exam) repoNames() []string {
	names := slices.Clone(e.Repos)
	for _, glob := range e.Allowlist {
		if glob = strings.TrimSpace(glob); glob != "" && !strings.ContainsAny(glob, "*!") {
			names = append(names, glob)
		}
	}
	return names
}

// find takes a host with or without its port, as the allowlist does, and a web address too.
func (e exam) find(name string) (vcs.Forge, vcs.Repo) {
	if _, rest, isURL := strings.Cut(name, "://"); isURL {
		name = strings.TrimSuffix(strings.TrimRight(rest, "/"), ".git")
	}
	repo := vcs.ParseRepo(name)
	for _, forge := range e.Forges {
		host := forge.Traits().Host
		bare, _, _ := net.SplitHostPort(host)
		if strings.Contains(repo.Path, "/") && (strings.EqualFold(repo.Host, host) || bare != "" && strings.EqualFold(repo.Host, bare)) {
			return forge, vcs.Repo{Host: host, Path: repo.Path}
		}
	}
	return nil, repo
}

// refused reports a failed call, whose text holds the adapter's own advice.
func (f forgeExam) refused(err error, fix string) {
	if _, passing := errors.AsType[*vcs.UnavailableError](err); passing {
		fix = "check the forge's URL and that this machine can reach it, or try again later"
	}
	f.fail(fix, "%v", err)
}

func (f forgeExam) checkCredential(ctx context.Context) (works bool) {
	credential, err := f.inspector.Credential(ctx)
	if err != nil {
		f.refused(err, "check the forge's URL, and make the bot's token or key as "+f.manual+" says")
		return false
	}
	if len(credential.Grants) > 0 {
		f.ok("signed in as %s, with %s", credential.Login, strings.Join(credential.Grants, ", "))
	} else {
		f.ok("signed in as %s; the forge does not tell whether this token may write", credential.Login)
	}
	f.reportNeeds("the token or App", credential.Lacks)
	if expires := credential.Expires; !expires.IsZero() && time.Until(expires) < expiresSoon {
		f.warn("make a new token, and restart the server with it", "the token expires on %s", expires.Format(time.DateOnly))
	}
	return true
}

func (f forgeExam) reportNeeds(who string, needs []vcs.Need) {
	for _, need := range needs {
		fix := "give it " + need.Name + "; see " + f.manual
		if need.OnlyFor == "" {
			f.fail(fix, "%s lacks %s", who, need.Name)
		} else {
			f.warn(fix, "%s lacks %s, which is needed for %s", who, need.Name, need.OnlyFor)
		}
	}
}

func (f forgeExam) checkRepo(ctx context.Context, repo vcs.Repo) {
	if err := f.Allows(repo); err != nil {
		f.fail("add it to --repo-allowlist, and see that no entry with ! matches it", "%v", err)
	} else {
		f.ok("it is on the allowlist")
	}
	lacks, err := f.inspector.Lacks(ctx, repo)
	if err != nil {
		f.refused(err, "check the name, and give the bot access as "+f.manual+" says")
		return
	}
	if f.reportNeeds("the bot", lacks); len(lacks) == 0 {
		f.ok("the bot has write access")
	}
	if err := f.readWithGit(ctx, repo); err != nil {
		f.fail("let the token read the repository's code over HTTP, and check git's proxy and certificates", "git cannot read it: %v", err)
	} else {
		f.ok("git can read it")
	}
	if f.PublicURL == "" {
		return
	}
	if hooks, err := f.inspector.Hooks(ctx, repo); err != nil {
		f.refused(err, "look at the webhook in the forge's settings, and compare it with "+f.manual)
	} else {
		f.judgeHooks(hooks, f.manual)
	}
}

func (f forgeExam) readWithGit(ctx context.Context, repo vcs.Repo) error {
	ctx, cancel := context.WithTimeout(ctx, gitPatience)
	defer cancel()
	remote, err := f.forge.Remote(ctx, repo)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "sluice-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	mirror, err := git.OpenMirror(ctx, scratch+"/mirror")
	if err != nil {
		return err
	}
	if _, err := mirror.Fetch(ctx, remote, absentRef); !errors.Is(err, git.ErrNoSuchRef) {
		return err
	}
	return nil
}
