package atlantis

import "github.com/sluice/sluice/internal/repo/config"

// Values with their lines. A nil Value is absent or null.
type (
	text   = config.Located[string]
	list   = config.Located[[]string]
	toggle = config.Located[*bool]
)

func isOn(t toggle) bool  { return t.Value != nil && *t.Value }
func isOff(t toggle) bool { return t.Value != nil && !*t.Value }

// repoFile is atlantis.yaml.
type repoFile struct {
	Version               text                         `yaml:"version"`
	Projects              []config.Located[project]    `yaml:"projects"`
	Workflows             config.Entries[workflow]     `yaml:"workflows"`
	Automerge             *bool                        `yaml:"automerge"`
	DeleteSourceBranch    toggle                       `yaml:"delete_source_branch_on_merge"`
	ParallelPlan          toggle                       `yaml:"parallel_plan"`
	ParallelApply         toggle                       `yaml:"parallel_apply"`
	AbortOnOrderFail      toggle                       `yaml:"abort_on_execution_order_fail"`
	Autodiscover          config.Located[autodiscover] `yaml:"autodiscover"`
	AllowedRegexpPrefixes list                         `yaml:"allowed_regexp_prefixes"`
	RepoLocks             *repoLocks                   `yaml:"repo_locks"`
	SilencePRComments     list                         `yaml:"silence_pr_comments"`
	EmojiReaction         text                         `yaml:"emoji_reaction"`
	Policies              config.Located[*policies]    `yaml:"policies"`
}

type autodiscover struct {
	Mode        text     `yaml:"mode"`
	IgnorePaths []string `yaml:"ignore_paths"`
}

type repoLocks struct {
	Mode text `yaml:"mode"`
}

type project struct {
	Dir          text `yaml:"dir"`
	Name         text `yaml:"name"`
	Workspace    text `yaml:"workspace"`
	Version      text `yaml:"terraform_version"`
	Distribution text `yaml:"terraform_distribution"`
	Autoplan     struct {
		Enabled      *bool  `yaml:"enabled"`
		WhenModified []text `yaml:"when_modified"`
	} `yaml:"autoplan"`
	Group      int  `yaml:"execution_order_group"`
	DependsOn  list `yaml:"depends_on"`
	sharedKeys `yaml:",inline"`
}

// sharedKeys stand in a project, and in an entry of repos.yaml.
type sharedKeys struct {
	Branch             text       `yaml:"branch"`
	Workflow           text       `yaml:"workflow"`
	PlanRequirements   list       `yaml:"plan_requirements"`
	ApplyRequirements  list       `yaml:"apply_requirements"`
	ImportRequirements list       `yaml:"import_requirements"`
	DeleteSourceBranch toggle     `yaml:"delete_source_branch_on_merge"`
	RepoLocks          *repoLocks `yaml:"repo_locks"`
	RepoLocking        toggle     `yaml:"repo_locking"`
	PolicyCheck        toggle     `yaml:"policy_check"`
	CustomPolicyCheck  toggle     `yaml:"custom_policy_check"`
	SilencePRComments  list       `yaml:"silence_pr_comments"`
}

type workflow struct {
	Plan        stage `yaml:"plan"`
	Apply       stage `yaml:"apply"`
	PolicyCheck stage `yaml:"policy_check"`
	Import      stage `yaml:"import"`
	StateRm     stage `yaml:"state_rm"`
}

type stage struct {
	Steps []step `yaml:"steps"`
}

type step = config.Located[config.TextOr[stepKeys]]

type stepKeys struct {
	Init        config.Located[builtIn]               `yaml:"init"`
	Plan        config.Located[builtIn]               `yaml:"plan"`
	Show        config.Located[builtIn]               `yaml:"show"`
	PolicyCheck config.Located[builtIn]               `yaml:"policy_check"`
	Apply       config.Located[builtIn]               `yaml:"apply"`
	Import      config.Located[builtIn]               `yaml:"import"`
	StateRm     config.Located[builtIn]               `yaml:"state_rm"`
	Run         config.Located[config.TextOr[script]] `yaml:"run"`
	MultiEnv    config.Located[config.TextOr[script]] `yaml:"multienv"`
	Env         config.Located[variable]              `yaml:"env"`
}

type builtIn struct {
	ExtraArgs []string `yaml:"extra_args"`
}

type shellKeys struct {
	Shell     string                  `yaml:"shell"`
	ShellArgs config.TextOr[[]string] `yaml:"shellArgs"`
}

type script struct {
	Command   string                                  `yaml:"command"`
	Output    config.OneOrMore[config.TextOr[filter]] `yaml:"output"`
	shellKeys `yaml:",inline"`
}

type filter struct {
	Regex string `yaml:"filter_regex"`
}

type variable struct {
	Name      string  `yaml:"name"`
	Value     *string `yaml:"value"`
	Command   string  `yaml:"command"`
	shellKeys `yaml:",inline"`
}

// serverFile is repos.yaml.
type serverFile struct {
	Repos     []config.Located[repo]   `yaml:"repos"`
	Workflows config.Entries[workflow] `yaml:"workflows"`
	Policies  policies                 `yaml:"policies"`
	Metrics   struct {
		StatsD     config.Located[map[string]string] `yaml:"statsd"`
		Prometheus config.Located[map[string]string] `yaml:"prometheus"`
	} `yaml:"metrics"`
	TeamAuthz struct {
		Command text     `yaml:"command"`
		Args    []string `yaml:"args"`
	} `yaml:"team_authz"`
	ExternalStores struct {
		PlanStore config.Located[planStore] `yaml:"plan_store"`
	} `yaml:"external_stores"`
}

type planStore struct {
	Type string            `yaml:"type"`
	S3   map[string]string `yaml:"s3"`
}

type repo struct {
	ID                   text                         `yaml:"id"`
	ConfigFile           text                         `yaml:"repo_config_file"`
	AllowedOverrides     list                         `yaml:"allowed_overrides"`
	AllowedWorkflows     list                         `yaml:"allowed_workflows"`
	AllowCustomWorkflows toggle                       `yaml:"allow_custom_workflows"`
	Autodiscover         config.Located[autodiscover] `yaml:"autodiscover"`
	PreHooks             []config.Located[hook]       `yaml:"pre_workflow_hooks"`
	PostHooks            []config.Located[hook]       `yaml:"post_workflow_hooks"`
	sharedKeys           `yaml:",inline"`
}

type hook struct {
	Run         string `yaml:"run"`
	Description string `yaml:"description"`
	Commands    string `yaml:"commands"`
	shellKeys   `yaml:",inline"`
}

type policies struct {
	ConftestVersion text                        `yaml:"conftest_version"`
	Sets            []config.Located[policySet] `yaml:"policy_sets"`
	waiverKeys      `yaml:",inline"`
}

type policySet struct {
	Name               string `yaml:"name"`
	Path               string `yaml:"path"`
	Source             text   `yaml:"source"`
	PreventSelfApprove bool   `yaml:"prevent_self_approve"`
	waiverKeys         `yaml:",inline"`
}

type waiverKeys struct {
	Owners struct {
		Users []string `yaml:"users"`
		Teams list     `yaml:"teams"`
	} `yaml:"owners"`
	ApproveCount int    `yaml:"approve_count"`
	Sticky       toggle `yaml:"sticky_policy_approvals"`
	ItemRegex    text   `yaml:"policy_item_regex"`
}
