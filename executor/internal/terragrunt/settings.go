package terragrunt

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
)

// ownSetting matches the variables that would make runs share files, run other
// units or code, write to a backend, or go around the stand-in. Other names pass,
// since repositories use this prefix for variables of their own.
var ownSetting = regexp.MustCompile(`^(` + SocketVariable + `|(TG|TERRAGRUNT)_(` +
	`TF_?PATH|NON_INTERACTIVE|NO_COLOR|NO_TIPS|NO_CAS|NO_AUTO_(INIT|RETRY|PROVIDER_CACHE_DIR)|AUTO_(INIT|RETRY)|` +
	`DOWNLOAD(_DIR)?|PROVIDER_CACHE(_.*)?|(JSON_)?OUT_DIR|REPORT_.*|(INPUTS_)?DEBUG|DEBUG_INPUTS|` +
	`ALL|GRAPH|FILTER(_.*)?|CONFIG|WORKING_DIR|SOURCE|SOURCE_UPDATE|EXPERIMENT_MODE|` +
	`BACKEND_(REQUIRE_)?BOOTSTRAP|FAIL_ON_STATE_BUCKET_CREATION|DISABLE_BUCKET_UPDATE|` +
	`(NO_)?DEPENDENCY_FETCH_OUTPUT_FROM_STATE|FETCH_DEPENDENCY_OUTPUT_FROM_STATE))=`)

func withoutSettings(environ []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), ownSetting.MatchString)
}

// environ is Terragrunt's environment. Variables and not flags carry the
// settings, because a version that lacks one then ignores it.
func (p Program) environ(inherited []string, standIn string) []string {
	environ := slices.DeleteFunc(withoutSettings(inherited), func(entry string) bool { return strings.HasPrefix(entry, "TF_WORKSPACE=") })
	prefix, switches := "TG_", []string{"BACKEND_REQUIRE_BOOTSTRAP", "NO_AUTO_PROVIDER_CACHE_DIR", "NO_CAS", "NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE", "NO_TIPS"}
	engine := "TF_PATH="
	if p.LongNames {
		prefix, switches, engine = "TERRAGRUNT_", []string{"FAIL_ON_STATE_BUCKET_CREATION"}, "TFPATH="
	}
	for _, setting := range append(switches, "NON_INTERACTIVE", "NO_COLOR", "NO_AUTO_RETRY", "DISABLE_BUCKET_UPDATE") {
		environ = append(environ, prefix+setting+"=true")
	}
	return append(environ, prefix+engine+standIn, "TF_INPUT=0", "TF_IN_AUTOMATION=1")
}

var sharedCache = regexp.MustCompile(`^(TG|TERRAGRUNT)_(DOWNLOAD(_DIR)?|PROVIDER_CACHE(_.*)?)$`)

// UnshareCaches has any Terragrunt that inherits this process's environment keep its sources and providers to itself.
func UnshareCaches() error {
	errs := []error{os.Setenv("TG_NO_CAS", "true"), os.Setenv("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true")}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); sharedCache.MatchString(name) {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	return errors.Join(errs...)
}
