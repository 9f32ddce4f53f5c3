module "web" {
  source = "../modules/service"
  name   = "prod"
}
