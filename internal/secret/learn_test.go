package secret

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// wantMasked takes lines in which «…» marks what must be masked, and nothing else may be.
func wantMasked(t *testing.T, masker *Masker, lines ...string) {
	t.Helper()
	for _, line := range lines {
		var want strings.Builder
		for i, part := range strings.Split(strings.ReplaceAll(line, "»", "«"), "«") {
			if i%2 == 1 {
				part = Masked
			}
			want.WriteString(part)
		}
		text := strings.NewReplacer("«", "", "»", "").Replace(line)
		if got := masker.Mask(text); got != want.String() {
			t.Errorf("got  %s\nwant %s", got, want.String())
		}
		if got := masker.Mask(want.String()); got != want.String() {
			t.Errorf("masked twice, %s becomes %s", want.String(), got)
		}
	}
}

func TestCredentialsInURLsAreMasked(t *testing.T) {
	wantMasked(t, new(Masker),
		`source = "git::https://bot:«t0k»@git.test/a.git?ref=v1"`,
		`fatal: unable to access 'https://«t0k»@git.test/a.git/': 403`,
		`https://«t0k»:x-oauth-basic@git.test https://«t0k»:@git.test`,
		`Downloading https://git.test/a.zip?ref=1&private_token=«t0k»&archive=zip for m...`,
		`see https://h.test/a?X-Amz-Signature=«abc», or "h.test/b?sshkey=«a+b/c=»".`,
		`{"u":"https://h.test/?a=1\u0026access_token=«t0k»\u0026b=2"}`,
		`postgres://app:«p@ss»@db:5432/x?password=«p» redis://:«a/b»@cache bot:«t0k»@git.test/a app:«p»@tcp(db)/x`,
		`https://a.test/?next=https://u:«p»@b.test/`,
		`ssh://git@git.test/a git@git.test:a/b postgres://app@db abfss://box@account.test https://h.test:8443/@scope/a`,
		`user:bob@example.test image:1@sha256:ab https://h.test/?key=a/terraform.tfstate&token_type=x https://${var.u}:${var.p}@h.test`,
	)
}

func TestCommonValuesDoNotGarble(t *testing.T) {
	ordinary := []string{
		`Plan: 1 to add, 0 to change, 1 to destroy.`, `  # terraform_data.admin["admin"] will be created`,
		`  + resource "random_password" "admin" {`, `      + password = (sensitive value)`, `      + "admin" = 2`,
		`      + note = "the admin of 1 site in us-east-1"`, `a.b[1]: Creation complete after 1s [id=1]`, `  on main.tf line 1:`,
		`exit status 1. Output:`, `  + arn = "arn:aws:s3:us-east-1:1:admin"`,
	}
	values := []string{"admin", "password", "1", "true", "us-east-1"}
	marked, unmarked := new(Masker), new(Masker)
	marked.Learn(values...)
	unmarked.LearnUnmarked(values...)
	for _, masker := range []*Masker{marked, unmarked} {
		wantMasked(t, masker, ordinary...)
		wantMasked(t, masker, `running 'false --password «admin»': exit`, `invalid password "«admin»"`, `{"db_pin":«1»}`)
	}
	wantMasked(t, marked, `  + role = "admin"`, `  + size = 1`, `  + on = true`)
	wantMasked(t, unmarked, `  + role = "«admin»"`, `  ~ size = «1» -> 2`, `  ~ size = 2 -> «1»`, `      - "«admin»",`, `{"a":["«admin»",«1»]}`)

	marked.LearnUnder("output", "1")
	wantMasked(t, marked, `  ~ output = «1» -> (known after apply)`, `  + size = 1`)
}

func TestShortValuesAreMaskedAsWords(t *testing.T) {
	masker := new(Masker)
	masker.Learn("4821", "swordfish", "k9$x", "my-secret")
	wantMasked(t, masker,
		`pin-«4821» is «4821». "a\n«swordfish»" («k9$x») x«my-secret»x`,
		`id = "ab12-4821-9f" 148210 a.b[4821] swordfishes terraform_data.swordfish`,
		`  + resource "terraform_data" "swordfish" {`, `      + swordfish = "«swordfish»"`,
	)
}

func TestPartsAndFormsOfAValueAreMasked(t *testing.T) {
	masker := new(Masker)
	masker.Learn("enabled: true\nsigning: line-of-its-own\n", `Server=db;Password=inner-0ne;`, `it's<"x">`)
	wantMasked(t, masker,
		`    enabled: true`, `  - «signing: line-of-its-own»`, `login with «inner-0ne» failed`,
		`'«it'\''s<"x">»' "{\"p\":\"«it's\\u003c\\\"x\\\"\\u003e»\"}"`,
	)
}

func TestCredentialsOfADocument(t *testing.T) {
	got := Credentials(`[default]
region = eu-west-1
aws_secret_access_key = a/b+c
credential_source = Environment
//registry.test/:_authToken=npm
    client-key-data: a2V5
{"auths": {"h": {"auth": "ZG9j"}}, "credsStore": "pass", "token_uri": "https://h.test", "private_key": "x\ny"}
credentials "h.test" { token = "hcl" }
extraheader = Authorization: Bearer header
https://u:p%40ss@h.test
-----BEGIN OPENSSH PRIVATE KEY-----
body
-----END OPENSSH PRIVATE KEY-----`)
	slices.Sort(got)
	want := []string{"ZG9j", "a/b+c", "a2V5", "body", "hcl", "header", "npm", "p%40ss", "p@ss", "x\ny"}
	if got = slices.Compact(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// BenchmarkThousandsOfValues learns 10,000 values that begin alike, and masks a megabyte.
func BenchmarkThousandsOfValues(b *testing.B) {
	text := strings.Repeat(`      + name = "secret-free text with secret-00000042-value in it"`+"\n", 16_000)
	for b.Loop() {
		masker := new(Masker)
		for i := range 10_000 {
			masker.Learn(fmt.Sprintf("secret-%08d-value", i))
		}
		if strings.Contains(masker.Mask(text), "42") {
			b.Fatal("a value is left")
		}
	}
}

func TestMaskFieldsMasksACopy(t *testing.T) {
	type kind string
	type inner struct {
		Texts  []string
		ByName map[string]string
		Digest string
		Kind   kind
	}
	type outer struct{ Inner *inner }
	value := func(text string) outer {
		return outer{&inner{Texts: []string{text}, ByName: map[string]string{"a": text}, Digest: "hunter2", Kind: "hunter2"}}
	}
	original := value("hunter2")
	if got := MaskFields(new(Masker).With("hunter2"), original, "Digest"); !reflect.DeepEqual(got, value(Masked)) {
		t.Errorf("got %+v", got.Inner)
	}
	if !reflect.DeepEqual(original, value("hunter2")) {
		t.Errorf("the original has become %+v", original.Inner)
	}
}
