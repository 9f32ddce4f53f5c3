module "web" {
  source = "../modules/service"
  name   = "staging"
}
